"""Saying how a long job is getting on."""

from collections.abc import Callable
from datetime import timedelta
from time import monotonic

from torch import Tensor

SECONDS_BETWEEN_LINES = 20


class Progress:
    def __init__(self, name: str, say: Callable[[str], None]) -> None:
        self.name, self.say = name, say
        self.total = self.done = 0
        self.started = self.said = monotonic()

    def expect(self, steps: int) -> None:
        """Steps are counted for each fit, so one of a stack of four is four."""
        self.total += steps

    def advance(self, steps: int, loss: Tensor) -> None:
        self.done += steps
        if (now := monotonic()) - self.said >= SECONDS_BETWEEN_LINES:
            left = (now - self.started) / self.done * max(0, self.total - self.done)
            self.say(
                f"{self.name}: {self.done / max(self.total, self.done):.0%} trained, loss "
                f"{float(loss.sum()) / steps:.4g}, about {timedelta(seconds=round(left))} left"
            )
            self.said = now
