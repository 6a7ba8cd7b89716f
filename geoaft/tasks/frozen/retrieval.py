"""`retrieval`: rank every document for a query, on frozen embeddings."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from geoaft.data.kinds import Judged, Rows
from geoaft.tasks.frozen.ranking import RankingTask, ndcg, recall, reciprocal_rank
from geoaft.tasks.labels import SHARE


class Retrieval(RankingTask[Judged]):
    takes = Judged
    sides = ("queries", "documents")
    main_metric = "ndcg_at_10"
    metrics: ClassVar = dict.fromkeys(("ndcg_at_10", "mrr", "recall_at_100"), SHARE)

    def grades(self, rows: Rows) -> NDArray[np.int8]:
        return np.asarray(self.dataset.relevant[rows], np.int8)

    def judge(self, ranked: Tensor) -> dict[str, Tensor]:
        hits = ranked > 0
        return {
            "ndcg_at_10": ndcg(hits, 10),
            "mrr": reciprocal_rank(hits),
            "recall_at_100": recall(hits, 100),
        }
