"""A run against the published one, verdict by verdict."""

from dataclasses import dataclass

from geoaft.gates.history import Stored
from geoaft.protocol.lock import Judged


@dataclass(frozen=True)
class Reproduction:
    obstacle: str | None = None
    """Why the run cannot reproduce the published one."""
    verdicts: int = 0
    """Gates, judged cells of the regime map, and kinds of change."""
    disagreements: tuple[str, ...] = ()
    largest_difference: float | None = None
    """Between two estimates, in their metric's own units."""

    def __str__(self) -> str:
        if self.obstacle:
            return self.obstacle
        agreed = f"{self.verdicts - len(self.disagreements)} of {self.verdicts} verdicts agree"
        largest = self.largest_difference
        gap = "" if largest is None else f"; the largest difference in an estimate is {largest:.2g}"
        outcome = "not reproduced" if self.disagreements else "reproduced"
        return f"{outcome}: {agreed} with the published run{gap}"


def reproduction(run: Stored, published: Stored) -> Reproduction:
    """Each store is judged by itself, so that a verdict kept from before confirms nothing."""
    if obstacle := _obstacle(run, published):
        return Reproduction(obstacle)
    ours, theirs = _verdicts(run.judged), _verdicts(published.judged)
    claims = list(ours | theirs)
    disagreements = tuple(
        f"{claim}: {ours.get(claim)} here, {theirs.get(claim)} as published"
        for claim in claims
        if ours.get(claim) != theirs.get(claim)
    )
    estimates = (
        [row["estimate"] for row in (*r.judged.gates, *r.judged.map)] for r in (run, published)
    )
    gaps = (abs(a - b) for a, b in zip(*estimates, strict=True) if a is not None and b is not None)
    return Reproduction(None, len(claims), disagreements, max(gaps, default=None))


def _obstacle(run: Stored, published: Stored) -> str | None:
    here, there = run.lock.current, published.lock.current
    if (here.protocol_hash, here.hashes()) != (there.protocol_hash, there.hashes()):
        return "not comparable with the published run, which followed another protocol"
    ours, theirs = run.store.provenance, published.store.provenance
    shared = len(set(ours.computations) & set(theirs.computations))
    # Format 1 names no jobs. Its timings still tell two runs apart.
    same_rows = ours.rows_sha256 == theirs.rows_sha256
    is_copy = shared == len(ours.computations) if ours.computations else same_rows
    if is_copy:
        return "computed only once: the published result is a copy of this run"
    if shared:
        return f"computed again only in part: {shared} jobs are those of the published run"
    return None


def _verdicts(judged: Judged) -> dict[str, object]:
    cells = (row for row in judged.map if row.get("verdict"))
    return {
        **{"gate {gate} in {regime}".format_map(row): row["verdict"] for row in judged.gates},
        **{"map against {comparator} in {regime}".format_map(row): row["verdict"] for row in cells},
        **{"{method} against {against} in {regime}".format_map(r): r["kind"] for r in judged.kinds},
    }
