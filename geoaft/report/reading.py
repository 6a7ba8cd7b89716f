"""A result folder, made quick for the thousands of look-ups in a report and its audit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from geoaft.gates.results import Results, read_results
from geoaft.gates.statistics import Scores
from geoaft.store.metrics import Store


class _Remembering(Store):
    """A store that selects without the key's columns, and gathers each cell's scores once."""

    def select(self, regime: str, method: str, phase: str, metric: str) -> pd.DataFrame:
        return self._beyond_key.take(self._groups.get((regime, method, phase, metric), []))

    def final(
        self,
        regime: str,
        method: str,
        metric: str,
        seeds: Sequence[int],
        examples: int | None = None,
    ) -> Scores | None:
        if (key := (regime, method, metric, tuple(seeds), examples)) not in self._finals:
            self._finals[key] = super().final(*key)
        return self._finals[key]

    @cached_property
    def _beyond_key(self) -> pd.DataFrame:
        """Taking rows from Arrow's strings is what costs the time."""
        rows = self.rows.drop(columns=["regime", "method", "phase", "metric"])
        return rows.astype({"split": "category"})

    @cached_property
    def _finals(self) -> dict[Any, Scores | None]:
        return {}


def read(folder: Path) -> Results:
    results = read_results(folder)
    return replace(results, store=_Remembering(results.store.rows, results.store.provenance))
