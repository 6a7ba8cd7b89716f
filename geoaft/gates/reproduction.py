"""A run against the published one, verdict by verdict."""

from dataclasses import dataclass

import pandas as pd

from geoaft.gates.kinds import kinds_of_change
from geoaft.gates.results import Results


@dataclass(frozen=True)
class Reproduction:
    same_protocol: bool
    verdicts: int
    """Gates, judged cells of the regime map, and kinds of change."""
    disagreements: tuple[str, ...]
    largest_difference: float | None
    """Between two estimates, in their metric's own units."""

    def __str__(self) -> str:
        if not self.same_protocol:
            return "not comparable with the published run, which followed another protocol"
        agreed = f"{self.verdicts - len(self.disagreements)} of {self.verdicts} verdicts agree"
        largest = self.largest_difference
        gap = "" if largest is None else f"; the largest difference in an estimate is {largest:.2g}"
        outcome = "not reproduced" if self.disagreements else "reproduced"
        return f"{outcome}: {agreed} with the published run{gap}"


def reproduction(run: Results, published: Results) -> Reproduction:
    if run.lock.current.protocol_hash != published.lock.current.protocol_hash:
        return Reproduction(False, 0, (), None)
    gates = _beside(run.gates, published.gates, ["gate", "regime", "comparator"])
    cells = _beside(run.map, published.map, ["regime", "method", "comparator"])
    gaps = [(rows["estimate"] - rows["estimate_published"]).abs() for rows in (gates, cells)]
    largest = pd.concat(gaps).max()
    ours, theirs = _verdicts(run), _verdicts(published)
    claims = list(ours | theirs)
    disagreements = tuple(
        f"{claim}: {ours.get(claim)} here, {theirs.get(claim)} as published"
        for claim in claims
        if ours.get(claim) != theirs.get(claim)
    )
    return Reproduction(True, len(claims), disagreements, None if pd.isna(largest) else largest)


def _verdicts(results: Results) -> dict[str, object]:
    gates, cells = results.verdicts(), results.map.dropna(subset="verdict")
    kinds = kinds_of_change(results.lock.current, results.store)
    return {
        **{f"gate {row.gate!s} in {row.regime!s}": row.verdict for row in gates.itertuples()},
        **{
            f"map against {row.comparator!s} in {row.regime!s}": row.verdict
            for row in cells.itertuples()
        },
        **{f"{row.method} against {row.against} in {row.regime}": row.kind for row in kinds},
    }


def _beside(run: pd.DataFrame, published: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return run.merge(published, on=keys, how="outer", suffixes=("", "_published"))
