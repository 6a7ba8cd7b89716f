"""What can be said of a trained scorer without knowing the truth."""

from torch import Tensor

from geoaft.geometry.heads import centred_sd, each
from geoaft.methods.scorer import Scorer, base_scores


def describe_scorer(model: Scorer, q: Tensor, k: Tensor) -> dict[str, Tensor]:
    """Its identifiable numbers, and `residual_ratio`: the SD of its change over the base's.

    The ratio stands in for α, which trades against the size of the projections.
    """
    base, scores = base_scores(q, k), model(q, k)
    if model.log_sharpness is not None:
        scores = scores / each(model.log_sharpness.exp())
    numbers = {name: value for name, value in model.identifiable().items() if value.dim() == 1}
    return numbers | {"residual_ratio": centred_sd(scores - base) / centred_sd(base)}
