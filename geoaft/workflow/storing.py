"""The jobs' records → a store."""

import subprocess
from importlib.metadata import version
from pathlib import Path

from geoaft import files
from geoaft.hashing import sha256
from geoaft.protocol.identity import cell_code, cuda_code
from geoaft.protocol.plan import Plan
from geoaft.runners.reconciling import reconcile
from geoaft.store import layout
from geoaft.store.curves import write_curves
from geoaft.store.metrics import Provenance, tabulate, write_store
from geoaft.store.record import read_record
from geoaft.workflow.studies import FrozenStudy


def study_code(plan: Plan) -> str:
    """One digest of the code behind all of a plan's cells."""
    return sha256([sorted({cell_code(plan.cell(*pair)) for pair in plan.pairs()}), cuda_code()])


def store_records(study: FrozenStudy, lock_file: Path, folder: Path) -> list[str]:
    """Store every record that exists, beside a copy of the lock. A missing one leaves a gap.

    So does a cell from outside that disagrees with the others. It returns why each is left out.
    """
    plan, costs = study.lock.current, study.costs_of(study.finished())
    done = [(job, read_record(path)) for path, job in study.jobs.items() if path.exists()]
    outside, cells = reconcile(plan, done), [record for _, record in done]
    probes = [read_record(costs)] if costs.exists() else []
    records = [record for job, record in done if not job.cell.setting.runner] + probes
    places = (record.environment for record in cells + probes if record.environment.hardware)
    environments = {place.model_dump_json(): place for place in places}
    provenance = Provenance(
        study=study.lock.study,
        protocol_hash=plan.protocol_hash,
        lock_seal=plan.seal,
        code_version=version("geoaft"),
        code_digest=study_code(plan),
        git_commit=_git_commit(study.project),
        environments=tuple(environments.values()),
        computations=tuple(record.computation for record in cells),
        observed=outside.observed,
    )
    # Several jobs report one trial's counts, and one regime's targets. Each is stored once.
    items = [item for record in records for item in record.measurements] + outside.measurements
    distinct = {item[:-1]: item for item in items}
    rows = tabulate(distinct.values())
    write_store(folder / layout.METRICS, rows, provenance)
    header = provenance.model_dump(include={"study", "protocol_hash"})
    write_curves(folder / layout.CURVES, [p for record in cells for p in record.curves], header)
    files.write(folder / layout.LOCK, lock_file.read_bytes())
    return outside.refusals


def _git_commit(project: Path) -> str | None:
    command = ["git", "-C", str(project), "rev-parse", "HEAD"]
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL, text=True).strip()
    except OSError, subprocess.CalledProcessError:
        return None
