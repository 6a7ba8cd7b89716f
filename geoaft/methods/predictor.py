"""`predictor`: the controls of latent prediction, which learn no distance."""

from typing import Annotated, ClassVar

from pydantic import Field

from geoaft.geometry.latent_distance import Fixed
from geoaft.methods.method import Budget, Method, Part


class Predictor(Method):
    needs: ClassVar[Part] = "a predictor"

    distance: Fixed = "l2"
    extra_units: Annotated[int, Budget, Field(ge=0, le=4096)] = 0
    """More hidden units in the predictor. It rules out gains from more parameters alone."""
    trains: bool = True
    """Without training, it shows what random networks give."""
