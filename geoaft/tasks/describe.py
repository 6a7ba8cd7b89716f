"""What can be said of a trained scorer without knowing the truth."""

from torch import Tensor

from geoaft.geometry.heads import centred_sd
from geoaft.methods.scorer import Scorer


def describe_scorer(model: Scorer, q: Tensor, k: Tensor) -> dict[str, Tensor]:
    """Its identifiable numbers, and `residual_ratio`: the SD of its change over the base's.

    The ratio stands in for α, which trades against the size of the projections.
    """
    numbers = {name: value for name, value in model.identifiable(q, k).items() if value.dim() == 1}
    ratio = centred_sd(model.change(q, k)) / centred_sd(model.unadapted(q, k))
    return numbers | {"residual_ratio": ratio}
