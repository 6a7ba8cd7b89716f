"""The authors' four questions and three kinds of change, judged by what the locks register."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from geoaft.gates.amendments import EXPLORATORY
from geoaft.gates.kinds import Kind
from geoaft.report import numbers
from geoaft.report.regimes import is_synthetic
from geoaft.report.roles import GEOMETRY, UNADAPTED, role_of, trains, with_lora
from geoaft.report.summaries import Row, Study, tally

IDENTIFIABILITY, NECESSITY = "Identifiability", "Functional necessity"
COMPLEMENTARITY, DEPENDENCE = "Complementarity", "Regime dependence"
CRITERIA = {
    IDENTIFIABILITY: "When the true relation is a known geometry, does GeoAFT find it?",
    NECESSITY: "On real data, does it improve on the model with no adapter?",
    COMPLEMENTARITY: "On real data, does it beat other adapters of its size, or add to them?",
    DEPENDENCE: "Is its lead larger where the model or its features are compressed?",
}
KINDS = {
    "exact": ("Exact reparameterization", "A conventional scorer computes the same function."),
    "economical": ("Economical parameterization", "One matches it, with far more parameters."),
    "not matched": (
        "Not matched at the tested budgets",
        "One stays behind at each. More size or training may close the gap.",
    ),
}
NOT_TESTED = "not tested"


@dataclass(frozen=True)
class Standing:
    title: str
    meaning: str
    status: str
    evidence: str


def criterion_of(study: Study, gate: Sequence[Row]) -> str | None:
    """The criterion that a gate tests, from its kind, its task and the kinds of its methods."""
    first, comparators = gate[0], [row.comparator for row in gate]
    plan = study.plan_with(first.regime, first.method, *comparators)
    names = study.regimes_of(first.regime)
    if not (plan.regimes.keys() >= set(names) and plan.methods.keys() >= set(comparators)):
        return None  # the table is not this lock's, as the audit will say
    if role_of(plan, first.method) is not GEOMETRY or first.verdict == EXPLORATORY:
        return None
    if first.kind == "regime_contrast":
        return DEPENDENCE
    if any(synthetic := [is_synthetic(plan.regimes[name]) for name in names]):
        return IDENTIFIABILITY if all(synthetic) else None
    if first.kind != "superiority":
        return None
    roles = {role_of(plan, name) for name in comparators if trains(plan, name)}
    if roles == {UNADAPTED}:  # beside LoRA, the gain over no adapter may be LoRA's
        return None if with_lora(plan, first.method) else NECESSITY
    return COMPLEMENTARITY if roles - {UNADAPTED, GEOMETRY} else None


def status(verdicts: Sequence[str]) -> str:
    """By the claims that were decided, unless those are fewer than a third of all."""
    passed, failed = verdicts.count("passed"), verdicts.count("failed")
    if not verdicts:
        return NOT_TESTED
    if 3 * (passed + failed) < len(verdicts):
        return "undecided"
    if not (passed and failed):
        return "yes" if passed else "no"
    return "mostly" if passed >= 3 * failed else "rarely" if failed >= 3 * passed else "sometimes"


def criteria(studies: Sequence[Study]) -> list[Standing]:
    found: dict[str | None, list[Row]] = {title: [] for title in (*CRITERIA, None)}
    for study in studies:
        for gate in study.gates:
            found[criterion_of(study, gate)].append(gate[0])
    standings = []
    for title, meaning in CRITERIA.items():
        verdicts = [gate.verdict for gate in found[title]]
        evidence = tally(found[title]) if verdicts else "no claim has been tested"
        standings.append(Standing(title, meaning, status(verdicts), evidence))
    return standings


def kinds(studies: Sequence[Study]) -> list[Standing]:
    rows = (row for study in studies for row in study.kinds)
    tested = [row for row in rows if row.kind not in ("not run", EXPLORATORY)]
    return [Standing(*KINDS[kind], *_shown(kind, tested)) for kind in KINDS]


def _shown(kind: str, tested: Sequence[Kind]) -> tuple[str, str]:
    if not tested:
        return NOT_TESTED, "no rule for kinds has run"
    totals = Counter(row.against for row in tested)
    counts = Counter(row.against for row in tested if row.kind == kind)
    parts = [
        f"{counts[name]} of {total} against {name}"
        for name, total in totals.items()
        if counts[name]
    ]
    if not parts:
        return "not shown", f"in none of {numbers.count(len(tested), 'comparison')}"
    return "shown", "; ".join(parts)
