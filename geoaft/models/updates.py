"""A method's linear update, added to the Q or K slots of a projection's output."""

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle


class ProjectionUpdate(nn.Module):
    """The projection stays in place, so its weights keep their names and PEFT can still wrap it."""

    slots: Tensor

    def __init__(self, update: nn.Module, attribute: str, slots: list[int], head_dim: int) -> None:
        super().__init__()
        self.update = update
        self.attribute = attribute
        self.head_dim = head_dim
        self.register_buffer("slots", torch.tensor(slots), persistent=False)
        self._hooked: tuple[nn.Module, RemovableHandle] | None = None

    def follow(self, attention: nn.Module | None) -> None:
        """Hook the layer that is the projection now: wrapping, merging or quantising swaps it.

        With None, hook nothing.
        """
        projection = None if attention is None else getattr(attention, self.attribute)
        if self._hooked is not None:
            if self._hooked[0] is projection:
                return
            self._hooked[1].remove()
        self._hooked = None
        if projection is not None:
            self._hooked = projection, projection.register_forward_hook(self._add)

    def _add(self, projection: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        x = inputs[0].to(next(self.update.parameters()).dtype)
        rows = x.unsqueeze(1) if x.dim() == 3 else x.reshape(1, 1, -1, x.shape[-1])
        change: Tensor = self.update(rows).reshape(*x.shape[:-1], -1).to(output.dtype)
        if change.shape == output.shape:
            return output + change
        output, change = (t.unflatten(-1, (-1, self.head_dim)) for t in (output, change))
        return output.index_add(-2, self.slots, change).flatten(-2)
