"""A gate over several regimes, regime by regime."""

from dataclasses import dataclass

from geoaft.gates.evidence import in_each_regime
from geoaft.measures import Metric
from geoaft.report import numbers
from geoaft.report.summaries import Study
from geoaft.report.table import Table, score

MEAN, OTHER_DATA = "Mean over these", "Other data sets like these"


@dataclass(frozen=True)
class Lead:
    gate: str
    comparator: str
    where: str
    """A regime and its metric, or one of the two summaries."""
    estimate: float | None
    lower: float | None
    upper: float | None
    metric: Metric
    units: str
    is_summary: bool = False


def leads(study: Study) -> list[Lead]:
    """Under the current protocol: each regime's lead, their mean, and the mean on other data."""
    plan, store, found = study.plan, study.results.store, []
    gates, alpha = plan.gates(), plan.protocol.statistics.alpha
    mark = " (exploratory)" * study.is_exploratory
    for row in study.results.judged.gates:
        if not (gate := gates.get((row["gate"], row["regime"]))) or not gate.pooled:
            continue
        metric, heading = plan.scale_of(gate, gate.place), (row["gate"] + mark, row["comparator"])
        scale = (metric, "points" if metric.fraction else gate.measure)
        for name, each in in_each_regime(plan, store, gate.place, gate, row["comparator"]).items():
            where = f"{study.title(name)} · {plan.metric_of(gate, name)}"
            found.append(Lead(*heading, where, each.estimate, *each.interval(alpha), *scale))
        for where, prefix in ((MEAN, ""), (OTHER_DATA, "other_data_")):
            estimate, lower, upper = (row.get(prefix + n) for n in ("estimate", "lower", "upper"))
            if where == MEAN or estimate is not None:
                found.append(Lead(*heading, where, estimate, lower, upper, *scale, is_summary=True))
    return found


def table(study: Study, found: list[Lead]) -> Table:
    interval = numbers.interval_columns("Lead", study.confidence)
    rows = Table("pooled", ["Claim", "Comparator", "Setting", "Units", *interval], repeats=2)
    for each in found:
        values = (each.estimate, each.lower, each.upper)
        entries = (score(value, each.metric, signed=True) for value in values)
        rows.add(each.gate, each.comparator, each.where, each.units, *entries)
    return rows
