"""Dropout in training steps, with the same draws for every method."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from torch import nn

from geoaft.models.sites import Site
from geoaft.tasks.streams import global_generator


class Dropout:
    """Each of the model's dropouts restarts torch's generator, from the step's seed and its place.

    So its mask does not depend on what an adapter drew before it.
    """

    def __init__(
        self,
        blocks: Sequence[nn.Module],
        sites: Sequence[Site],
        added: Sequence[nn.Module],
        added_drop_out: bool,
    ) -> None:
        """`blocks` are the adapted ones, and `added` is what the method's `wrap` put in."""
        inside = [module for block in blocks for module in block.modules()]
        self._adapters = list(added) if added_drop_out else []
        self._models = [module for module in inside if module not in set(added)]
        self._device, self._seed = next(blocks[0].parameters()).device, 0
        attention = {site.module for site in sites}
        drawing = (m for m in self._models if isinstance(m, nn.Dropout) or m in attention)
        for place, module in enumerate(drawing, 1):
            restart = partial(self._restart, module, (place,))
            module.register_forward_pre_hook(restart)
            # An adapted projection may draw after attention has begun, and before it drops out.
            for number, child in enumerate(module.children()):
                if child in self._adapters:
                    child.register_forward_pre_hook(partial(self._restart, module, (place, number)))
                    child.register_forward_hook(restart)

    @contextmanager
    def on(self, with_models: bool) -> Iterator[None]:
        modules = self._adapters + self._models * with_models
        self._seed = global_generator(self._device).initial_seed()
        try:
            for module in modules:
                vars(module)["training"] = True
            yield
        finally:
            for module in modules:
                vars(module)["training"] = False

    def _restart(self, module: nn.Module, place: tuple[int, ...], *_: object) -> None:
        if module.training:
            global_generator(self._device).manual_seed(hash((self._seed, *place)) % 2**63)
