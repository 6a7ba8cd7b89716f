"""`hierarchy`: place an unseen leaf in a taxonomy, by ranking the inner nodes as its ancestors."""

from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from geoaft.data.kinds import Rows, Taxonomy
from geoaft.tasks.frozen.ranking import RankingTask, average_precision, reciprocal_rank
from geoaft.tasks.labels import SHARE

_ANCESTOR, _PARENT = 1, 2


class Hierarchy(RankingTask[Taxonomy]):
    takes = Taxonomy
    sides = ("leaves", "inner")
    metrics: ClassVar = dict.fromkeys(("average_precision", "parent_mrr"), SHARE)

    target: Literal["ancestors", "parent"] = "ancestors"
    """What training ranks first, and so which metric is the main one."""

    @property
    def main_metric(self) -> str:  # type: ignore[override]
        return "parent_mrr" if self.target == "parent" else "average_precision"

    @property
    def lowest_target_grade(self) -> int:
        return _PARENT if self.target == "parent" else _ANCESTOR

    def grades(self, rows: Rows) -> NDArray[np.int8]:
        ancestors = _ANCESTOR * self.dataset.ancestors[rows]
        return np.where(self.dataset.parents[rows], _PARENT, ancestors).astype(np.int8)

    def judge(self, ranked: Tensor) -> dict[str, Tensor]:
        return {
            "average_precision": average_precision(ranked >= _ANCESTOR),
            "parent_mrr": reciprocal_rank(ranked == _PARENT),
        }
