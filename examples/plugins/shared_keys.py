"""A crossed task: as nearest_key.py, but every seed is scored on the same queries."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from geoaft import plugins
from geoaft.measures import DataFacts, Metric
from geoaft.methods.method import Method
from geoaft.methods.scorer import Scorer
from geoaft.tasks.streams import Stream, batch_orders
from geoaft.tasks.task import Problem, Task

EXAMPLES, KEYS, WIDTH = 200, 8, 4
Split = tuple[Tensor, Tensor]  # a query and its keys: (examples, fits, 1 or KEYS, WIDTH)


@plugins.register("task", "shared_keys")
class SharedKeys(Task):
    design = "crossed"
    main_metric = "hit"
    metrics: ClassVar = {"hit": Metric(higher_is_better=True, per_example=True, fraction=True)}

    def facts(self) -> DataFacts:
        return DataFacts(test_examples=EXAMPLES)

    def problem(self, streams: Sequence[Stream]) -> Pointing:
        return Pointing(streams)

    def test_split(self, problem: Pointing) -> Split:
        return problem.split("test")

    def blank_model(self, method: Method) -> Scorer:
        return Scorer(method, WIDTH, False, torch.Generator())


class Pointing(Problem):
    examples_per_step = 32

    def __init__(self, streams: Sequence[Stream]) -> None:
        self.streams = streams
        self.train, self.validation = self.split("train"), self.split("validation")

    def split(self, name: str) -> Split:
        """No seed of a fit has a say in the data."""
        points = torch.randn(EXAMPLES, 1, 1 + KEYS, WIDTH, generator=Stream("", 0).generator(name))
        points = points.expand(-1, len(self.streams), -1, -1)
        return points[:, :, :1], points[:, :, 1:]

    def model(self, method: Method, fit: int) -> Scorer:
        scorer = Scorer(method, WIDTH, False, self.streams[fit].generator("start"))
        scorer.calibrate(*(side[:, [fit]] for side in self.train))
        return scorer

    def batches(self) -> Iterator[Split]:
        for order in batch_orders(self.streams, EXAMPLES, self.examples_per_step):
            yield self.train[0][order.T, 0], self.train[1][order.T, 0]

    def loss(self, model: Scorer, batch: Split) -> Tensor:
        chosen = model(*batch).log_softmax(-1).gather(-1, nearest(*batch).unsqueeze(-1))
        return -chosen.mean((0, 2, 3))

    def settle(self, model: Scorer) -> None:
        model.settle(*self.train)

    def evaluate(self, model: Scorer, split: Split) -> dict[str, Tensor]:
        return {"hit": (model(*split).argmax(-1) == nearest(*split))[:, :, 0].T.double()}

    def describe(self, model: Scorer) -> dict[str, Tensor]:
        return {}


def nearest(q: Tensor, k: Tensor) -> Tensor:
    return torch.cdist(q, k, p=torch.inf).argmin(-1)
