"""A task: attend to the key that is nearest in the maximum norm, on data that each seed draws."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from geoaft import plugins
from geoaft.measures import Metric
from geoaft.methods.method import Method, Size
from geoaft.methods.scorer import Scorer
from geoaft.tasks.streams import Stream
from geoaft.tasks.task import Problem, Task

SEQUENCES, TOKENS = 32, 8
Split = tuple[Tensor, Tensor]  # queries and keys, each (sequences, fits, tokens, width)


@plugins.register("task", "nearest_key")
class NearestKey(Task):
    design = "redrawn"
    main_metric = "hits"
    metrics: ClassVar = {"hits": Metric(higher_is_better=True, fraction=True)}

    width: Size = 4

    def problem(self, streams: Sequence[Stream]) -> Pointing:
        return Pointing(self, streams)

    def test_split(self, problem: Pointing) -> Split:
        return next(problem.draws("test"))

    def blank_model(self, method: Method) -> Scorer:
        return Scorer(method, self.width, False, torch.Generator())


class Pointing(Problem):
    examples_per_step = SEQUENCES * TOKENS

    def __init__(self, task: NearestKey, streams: Sequence[Stream]) -> None:
        self.width, self.streams = task.width, streams
        self.sample, self.validation = next(self.draws("train")), next(self.draws("validation"))

    def draws(self, purpose: str) -> Iterator[Split]:
        generators = [stream.generator(purpose) for stream in self.streams]
        shape = (2, SEQUENCES, 1, TOKENS, self.width)
        while True:
            q, k = torch.cat([torch.randn(shape, generator=each) for each in generators], 2)
            yield q, k

    def model(self, method: Method, fit: int) -> Scorer:
        scorer = Scorer(method, self.width, False, self.streams[fit].generator("start"))
        scorer.calibrate(*(side[:, [fit]] for side in self.sample))
        return scorer

    def batches(self) -> Iterator[Split]:
        return self.draws("train")

    def loss(self, model: Scorer, batch: Split) -> Tensor:
        chosen = model(*batch).log_softmax(-1).gather(-1, nearest(*batch).unsqueeze(-1))
        return -chosen.sum() / self.examples_per_step

    def settle(self, model: Scorer) -> None:
        model.settle(*self.sample)

    def evaluate(self, model: Scorer, split: Split) -> dict[str, Tensor]:
        return {"hits": (model(*split).argmax(-1) == nearest(*split)).double().mean((0, 2))}

    def describe(self, model: Scorer) -> dict[str, Tensor]:
        return {}


def nearest(q: Tensor, k: Tensor) -> Tensor:
    return torch.cdist(q, k, p=torch.inf).argmin(-1)
