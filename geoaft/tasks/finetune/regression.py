"""`regression`: a number for each text or pair, through an adapted model and a linear head."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor

from geoaft.data.kinds import Graded
from geoaft.tasks.caching import Tensors
from geoaft.tasks.finetune.pooled import PooledFineTuning, PooledProblem
from geoaft.tasks.frozen.regression import FeatureRegression
from geoaft.tasks.linear_probe import PENALTIES, Split
from geoaft.tasks.streams import Stream
from geoaft.tasks.targets import TARGET_METRICS, TargetScale


class Regression(PooledFineTuning[Graded]):
    """With no `model`, the data must hold numeric features, for `FeatureRegression`."""

    takes = Graded
    truth_field = "targets"
    main_metric = "spearman"
    metrics: ClassVar = TARGET_METRICS

    @classmethod
    def specialise(cls, values: Mapping[str, Any]) -> Any:
        return cls if values.get("model") else FeatureRegression

    @property
    def outputs(self) -> int:
        return 1

    def problem(self, streams: Sequence[Stream]) -> RegressionProblem:
        return RegressionProblem(self, streams)


class RegressionProblem(PooledProblem):
    def __init__(self, task: Regression, streams: Sequence[Stream]) -> None:
        super().__init__(task, streams)
        self.scale = TargetScale.of(task.dataset.targets[task.division.train])

    def loss_of(self, outputs: Tensor, truth: Tensor) -> Tensor:
        return (outputs[:, 0] - self.scale.standardise(truth)).square().mean()

    def metrics(self, outputs: Tensor, truth: Tensor) -> dict[str, Tensor]:
        return self.scale.metrics(outputs[:, 0], truth)

    def fit_probe(self, train: Split, validation: Split) -> tuple[Tensor, Tensor]:
        """Ridge regression, at the best penalty on validation. Both sides are already centred."""
        x, y = train[0].double(), self.scale.standardise(train[1]).double()
        gram, moments = x.T @ x / len(x), x.T @ y / len(x)
        identity = torch.eye(len(gram), device=x.device)
        fits = (
            torch.linalg.solve(gram + each * identity, moments)[None].float() for each in PENALTIES
        )
        weight = min(fits, key=lambda w: self.loss_of(validation[0] @ w.T, validation[1]).item())
        return weight, weight.new_zeros(1)

    def exported_head(self, model: Any) -> tuple[Tensors, dict[str, Any]]:
        """In the targets' own units."""
        tensors, settings = super().exported_head(model)
        weight, bias = (tensors[name] * self.scale.sd for name in ("weight", "bias"))
        return {"weight": weight, "bias": bias + self.scale.mean}, settings
