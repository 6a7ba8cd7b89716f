"""One split of a regime's data, in the form that each kind of adapted model reads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from geoaft.tasks.caching import Tensors
from geoaft.tasks.frozen_forward import Inputs
from geoaft.tasks.packing import PaddedSequences, Sequences


@dataclass(frozen=True)
class Feed:
    make_inputs: Callable[[], Inputs]
    make_states: Callable[[int], Tensors]
    """What enters so many top layers. With none, it is the model's output."""
    device: str
    _made: dict[int | None, Sequences] = field(default_factory=dict)

    @cached_property
    def inputs(self) -> Inputs:
        return self.make_inputs()

    def below(self, layers: int | None) -> Sequences:
        """For a model that runs these top layers or, with None, for a whole model."""
        if layers not in self._made:
            if layers is None:
                made: Sequences = PaddedSequences(
                    self.inputs.batch, self.inputs.lengths, self.device
                )
            else:
                found = self.make_states(layers)
                made = Sequences(found["states"], found["lengths"], self.device)
            self._made[layers] = made
        return self._made[layers]
