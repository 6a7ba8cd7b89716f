"""A regime's `training` block: how every method in it is optimised."""

import math
from typing import Annotated, Literal

from pydantic import Field

from geoaft.options import Earlier, Options

Share = Annotated[float, Field(ge=0, lt=1)]
Clip = Annotated[float, Field(gt=0)] | None
Schedule = Literal["linear", "cosine", "constant"]
Keep = Literal["last", "best"]


class Recipe(Options):
    """AdamW. These defaults suit a few parameters on fixed inputs."""

    epochs: Annotated[float, Field(gt=0, le=100_000)] | None = None
    """Passes over the training data, in place of the regime's `steps`."""
    warmup: Share = 0.0
    """The share of the steps over which the rate rises from zero."""
    schedule: Schedule = "cosine"
    """How the rate then falls, to zero."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    """Of matrices. Biases, norms and gates do not decay."""
    clip: Clip = None
    """The largest norm of one fit's whole gradient."""
    accumulate: Annotated[int, Field(ge=1, le=4096)] = 1
    """Batches whose gradients are averaged in each step."""
    dropout: bool = False
    """Whether a pretrained model's own dropout is on in training."""
    autocast: Literal["bf16"] | None = None
    """The precision of training's matrix products. Weights and scoring stay in float32."""
    centre_keys: bool = True
    """Whether keys with a large shared part are centred, which keeps gradients accurate."""
    keep: Keep = "last"
    """Which of the evaluated checkpoints is the result: the last, or the best on validation."""
    evaluations: Annotated[int, Field(ge=1, le=1000)] = 4
    """How many times a fit is scored on validation, at even intervals up to its last step."""

    def rate_at(self, step: int, steps: int) -> float:
        """The share of the peak rate, for a step counted from 0."""
        if step < (rising := math.ceil(self.warmup * steps)):
            return step / rising
        fallen = (step - rising) / max(1, steps - rising)
        if self.schedule == "cosine":
            return (1 + math.cos(math.pi * fallen)) / 2
        return 1 - fallen if self.schedule == "linear" else 1.0


class FineTuningRecipe(Recipe):
    """The defaults of a careful paper on a pretrained model."""

    warmup: Share = 0.1
    schedule: Schedule = "linear"
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    clip: Clip = 1.0
    dropout: bool = True
    keep: Keep = "best"


BEFORE_RECIPES = Earlier(
    dict.fromkeys(("epochs", "clip", "autocast"))
    | {"warmup": 0.0, "schedule": "cosine", "weight_decay": 0.0, "accumulate": 1}
    | {"dropout": False, "centre_keys": False, "keep": "last", "evaluations": 1}
)
