"""Whether the lead grows as representations are constrained, along each swept axis."""

from dataclasses import dataclass, replace
from math import inf

from geoaft.gates.axes import AxisContrast, axis_contrasts
from geoaft.measures import Metric
from geoaft.protocol.plan import Plan
from geoaft.protocol.schema import BASE
from geoaft.report import regimes
from geoaft.store.metrics import Store

GROWS, SHRINKS, UNCLEAR = "grows", "shrinks", "unclear"
_SIZES = ("latent_dim", "qk_dim", "max_tokens", "image_size", "budget", "splits.max_train")


@dataclass(frozen=True)
class Growth:
    contrast: AxisContrast
    """The lead at the constrained end, less that at the other."""
    axis: str
    """Such as `digits: latent_dim 32 → 4`."""
    metric: Metric

    @property
    def reading(self) -> str:
        """What the unadjusted interval suggests."""
        found = self.contrast
        if found.lower is None or found.upper is None or found.note:
            return "no estimate" if found.estimate is None else UNCLEAR
        return GROWS if found.lower > 0 else SHRINKS if found.upper < 0 else UNCLEAR


def growths(plan: Plan, store: Store) -> list[Growth]:
    found = []
    for each in axis_contrasts(plan, store):
        contrast = _oriented(plan, store, each)
        loose, tight = (regimes.swept(plan, name) for name in (contrast.reference, contrast.regime))
        held = regimes.held(plan, contrast.regime, contrast.axis)
        ends = " → ".join(
            regimes.level(contrast.axis, end[contrast.axis]) for end in (loose, tight)
        )
        axis = f"{', '.join([contrast.stem, *held])}: {contrast.axis} {ends}"
        axis += ", emulated" * regimes.is_emulated(plan.regimes[contrast.regime])
        metric = plan.regimes[contrast.regime].metrics[contrast.metric]
        found.append(Growth(contrast, axis, metric))
    return found


def _size(plan: Plan, store: Store, regime: str, axis: str) -> float | None:
    if axis == "model":
        held = store.final(regime, BASE, "frozen_bytes", plan.protocol.seeds.final)
        return None if held is None else float(held[0])
    value = regimes.swept(plan, regime)[axis]
    return None if axis not in _SIZES else value if isinstance(value, int | float) else inf


def _oriented(plan: Plan, store: Store, found: AxisContrast) -> AxisContrast:
    """The last value is the most constrained, unless it is the larger of two sizes."""
    first, last = (_size(plan, store, end, found.axis) for end in (found.reference, found.regime))
    if first is None or last is None or last <= first:
        return found
    estimate, upper, lower = (x and -x for x in (found.estimate, found.lower, found.upper))
    turned = replace(found, regime=found.reference, reference=found.regime)
    return replace(turned, estimate=estimate, lower=lower, upper=upper)
