"""Results that were computed elsewhere. One job reads all of a regime's."""

from pathlib import Path

from geoaft.data.scores.results import Wanted
from geoaft.data.scores.scored import Scored
from geoaft.errors import under
from geoaft.measures import Observed
from geoaft.protocol.feasibility import check_claims
from geoaft.protocol.outside import Imported
from geoaft.protocol.outside_plan import wanted
from geoaft.protocol.plan import Plan
from geoaft.runners.measurements import counts, final_fit
from geoaft.runners.runner import Assignment
from geoaft.store.record import Environment, Measurement, Record, write_record


def run(assignment: Assignment) -> None:
    plan, job = assignment.plan, assignment.job
    by_method, observed = read(plan, job.cell.regime, assignment.context.home)
    check_claims(plan.settled({job.cell.regime: observed}))
    found: list[Measurement] = []
    for method, fits in by_method.items():
        for seed, fit in fits.items():
            found += final_fit(job.cell, method, 0, seed, fit)
        found += counts(job.cell, method, job.methods[method], 0)
    nowhere = Environment(packages={}, hardware={})
    write_record(assignment.record, Record.of(nowhere, found, observed=observed))


def read(plan: Plan, regime: str, home: Path) -> tuple[dict[str, dict[int, Scored]], Observed]:
    """Each method's fits by seed, unless a file that the lock hashed has changed."""
    setting, files = plan.regimes[regime].setting, files_of(plan, regime)
    if setting.data.hashes:
        setting.check_files(files.hashes(home))
    with under("regimes", setting.stem):
        return files.read(home)


def files_of(plan: Plan, regime: str) -> Wanted:
    task = Imported.parse(plan.regimes[regime].setting.options, from_lock=True)
    grids = {name: plan.methods[name] for name in plan.regimes[regime].parameters}
    return wanted(task, grids, plan.protocol.seeds.final)
