"""g(u, v) = −(u − v)ᵀ M(u) (u − v), with M(u) diagonal, positive, and a small map of u."""

from geoaft.geometry.dynamic import Dynamic
from geoaft.geometry.selector import Hidden, Variation
from geoaft.options import Options


class LocalMetric(Dynamic):
    class Settings(Options):
        hidden: Hidden = 0
        variation: Variation = 0.0

    teacher_defaults = {"variation": 1.0}  # noqa: RUF012

    def __init__(self, heads: int, dim: int, settings: Settings) -> None:
        super().__init__(heads, dim, Dynamic.Settings(through="metric", **settings.model_dump()))
