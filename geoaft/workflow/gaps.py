"""How far a replayed fit is from the stored one."""

from typing import NamedTuple

from geoaft.protocol.plan import Plan

_MULTIPLE = 4
"""A gap is an edit if it is over this multiple of all that round-off was seen to do."""


class Gap(NamedTuple):
    """Between a fit's stored score and its replay."""

    seed: int
    metric: str
    size: float
    round_off: float = 0.0
    """The most that round-off alone was seen to move this metric. It is measured only if needed."""

    @property
    def may_be_round_off(self) -> bool:
        return self.size <= _MULTIPLE * self.round_off


def deciding_metrics(plan: Plan, regime: str) -> set[str]:
    gates = plan.gates().items()
    gated = {
        plan.metric_of(gate, regime) for (_, name), gate in gates if regime in gate.regimes(name)
    }
    return {plan.regimes[regime].main_metric, *gated}
