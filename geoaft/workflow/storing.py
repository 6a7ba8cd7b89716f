"""The jobs' records → a store."""

from importlib.metadata import version
from pathlib import Path

from geoaft import files
from geoaft.hashing import sha256
from geoaft.protocol.identity import cell_code
from geoaft.protocol.plan import Plan
from geoaft.store import layout
from geoaft.store.metrics import Provenance, tabulate, write_store
from geoaft.store.record import read_record
from geoaft.workflow.studies import FrozenStudy


def study_code(plan: Plan) -> str:
    """One digest of the code behind all of a plan's cells."""
    return sha256(sorted({cell_code(plan.cell(*pair)) for pair in plan.pairs()}))


def store_records(study: FrozenStudy, lock_file: Path, folder: Path) -> None:
    """Store every record that exists, beside a copy of the lock. A missing one leaves a gap."""
    plan, finished = study.lock.current, study.finished()
    cells, costs = [read_record(path) for path in finished.values()], study.costs_of(finished)
    records = [*cells, read_record(costs)] if costs.exists() else cells
    environments = {record.environment.model_dump_json(): record.environment for record in records}
    provenance = Provenance(
        study=study.lock.study,
        protocol_hash=plan.protocol_hash,
        lock_seal=plan.seal,
        code_version=version("geoaft"),
        code_digest=study_code(plan),
        environments=tuple(environments.values()),
        computations=tuple(record.computation for record in cells),
    )
    rows = tabulate(item for record in records for item in record.measurements)
    write_store(folder / layout.METRICS, rows, provenance)
    files.write(folder / layout.LOCK, lock_file.read_bytes())
