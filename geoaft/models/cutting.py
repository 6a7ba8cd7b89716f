"""Cutting a model below its top layers, so that each part can run alone."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from torch import Tensor, nn

from geoaft.errors import InputError
from geoaft.models.sites import find_sites

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


def sharing_weights(model: Any) -> Any:
    """A copy to run. A model that has run can no longer be copied."""
    return deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})


def watch_entry(model: Any, layers: int, see: Callable[[Tensor], None]) -> None:
    """Show `see` the states that enter the model's top layers."""

    def hook(block: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        see(args[0] if args else kwargs["hidden_states"])

    model.get_submodule(_stack(model))[-layers].register_forward_pre_hook(hook, with_kwargs=True)


def top_layers(whole: Any, layers: int, packs: bool) -> Any:
    """A new model of the top layers, whose main input is the states that enter them.

    For texts it takes packed rows: `inputs_embeds`, `position_ids`, a 4-D `attention_mask`, and
    `owners`, each token's sequence or −1. Unless it `packs`, it runs each sequence in its own row.
    """
    stack, depth = _stack(whole), whole.config.num_hidden_layers
    unused, width = list(whole.get_submodule(stack)[:-layers]), 0
    if whole.main_input_name != "pixel_values":  # a patch embedding is small, and gives a dtype
        unused.append(whole.get_input_embeddings())
        width = unused[-1].weight.shape[1]
    model = deepcopy(whole, {id(module): nn.Identity() for module in unused})
    del model.get_submodule(stack)[:-layers]
    model.config.num_hidden_layers = layers
    for name, value in vars(model.config).items():
        if "layer" in name and isinstance(value, list) and len(value) == depth:
            del value[:-layers]
    if hasattr(model, "embeddings"):
        model.embeddings.forward = _given
    model.entry = entry = _Entry(width, packs, find_sites(model)[0].role == "decoder")
    model.register_forward_pre_hook(entry.before_model, with_kwargs=True)
    model.get_submodule(stack)[0].register_forward_pre_hook(entry.before_block, with_kwargs=True)
    model.register_forward_hook(entry.after_model)
    return model


class _Entry:
    """Hands the states straight to the first block, past the model's scales and positions."""

    def __init__(self, width: int, packs: bool, is_causal: bool) -> None:
        self.width, self.packs, self.is_causal = width, packs, is_causal
        self._states: Tensor | None = None
        self._places: tuple[Tensor, Tensor] | None = None

    def before_model(self, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        if "pixel_values" in kwargs:
            self._states = kwargs["pixel_values"]
            return args, kwargs
        kwargs = dict(kwargs)
        states, owners = kwargs["inputs_embeds"], kwargs.pop("owners")
        if not self.packs:
            positions, real = kwargs.pop("position_ids"), owners >= 0
            shape = (int(owners.max()) + 1, int(positions.max()) + 1)
            places = owners[real], positions[real]
            states = states.new_zeros(*shape, states.shape[2]).index_put(places, states[real])
            kwargs["attention_mask"] = owners.new_zeros(shape).index_put(places, owners.new_ones(1))
            self._places = owners, positions
        self._states = states
        return args, kwargs | {"inputs_embeds": states.new_zeros(*states.shape[:2], self.width)}

    def before_block(self, block: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Arguments:
        states, self._states = self._states, None
        if args:
            return (states, *args[1:]), kwargs
        return args, kwargs | {"hidden_states": states}

    def after_model(self, model: Any, args: tuple[Any, ...], output: Any) -> None:
        if self._places is not None:
            output.last_hidden_state = output.last_hidden_state[self._places]


def _given(*inputs: Any, inputs_embeds: Tensor | None = None, **_: Any) -> Any:
    return next(each for each in (inputs_embeds, *inputs) if each is not None)


def _stack(model: Any) -> str:
    """The path of the list of blocks."""
    stacks = {site.block.rpartition(".")[0] for site in find_sites(model)}
    blocks = model.get_submodule(stack := stacks.pop())
    depth = model.config.num_hidden_layers
    if stacks or not isinstance(blocks, nn.ModuleList) or len(blocks) != depth:
        raise InputError(
            "its layers are not one list of blocks, so give the regime `cache: false`", "model"
        )
    return stack
