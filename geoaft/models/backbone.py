"""A study's pretrained model: whole, or cut into lower layers that run once and upper ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from typing import Any

import torch
import transformers as hf
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from geoaft.errors import InputError
from geoaft.kernels.frozen_product import FrozenLinear, FrozenProduct
from geoaft.models.checkpoint import Checkpoint
from geoaft.models.cutting import sharing_weights, top_layers, watch_entry
from geoaft.models.memory import refuse_unless_it_fits
from geoaft.models.narrowing import Narrow, install, install_unadapted
from geoaft.models.probing import can_pack, image_options, output_layer
from geoaft.models.quantising import Precision, round_weights, store


class Backbone:
    """Nothing is read until it is needed. The model runs without dropout, in float32."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        precision: Precision,
        device: str,
        with_vocabulary: bool,
        workers: int = 1,
        narrows: Callable[[], Sequence[Narrow]] | None = None,
    ) -> None:
        """`narrows` gives the cut of each attention module's queries and keys."""
        self.workers, self._narrows = workers, narrows
        self.whole_bytes = 0
        """Of the frozen weights in the last `whole` copy."""
        self._cut_copies: dict[int, Any] = {}
        self._packs: dict[int, bool] = {}
        self.checkpoint, self.precision, self.device = checkpoint, precision, device
        self.with_vocabulary = with_vocabulary

    @property
    def auto(self) -> Any:
        if not self.with_vocabulary:
            return hf.AutoModel
        return (
            hf.AutoModelForSeq2SeqLM if self.config.is_encoder_decoder else hf.AutoModelForCausalLM
        )

    @cached_property
    def config(self) -> Any:
        config = self._read(hf.AutoConfig.from_pretrained, trust_remote_code=False)
        if config.is_encoder_decoder and not self.with_vocabulary:
            raise InputError(
                "only `generation` takes a model with an encoder and a decoder", "model"
            )
        if not hasattr(config, "hidden_size"):
            raise InputError(
                "a study takes one encoder or decoder; save one of this model's towers in a folder",
                "model",
            )
        return config

    @cached_property
    def tokenizer(self) -> Any:
        return self._read(hf.AutoTokenizer.from_pretrained, trust_remote_code=False)

    @cached_property
    def image_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = self._read(hf.ImageProcessingMixin.get_image_processor_dict)[0]
        return settings

    @property
    def image_options(self) -> dict[str, bool]:
        return image_options(self.blank)

    @cached_property
    def blank(self) -> Any:
        """The model's shape, with no weights."""
        base: Any = hf.AutoModel
        with torch.device("meta"):
            return _with_frozen_layers(base.from_config(self.config, trust_remote_code=False))

    @property
    def is_causal(self) -> bool:
        return any(getattr(module, "is_causal", False) for module in self.blank.modules())

    @property
    def most_tokens(self) -> float:
        """RoBERTa and its kin number their positions from just after the padding token's id."""
        positions = getattr(getattr(self.blank, "embeddings", None), "position_embeddings", None)
        padding = getattr(positions, "padding_idx", None)
        most: float = getattr(self.config, "max_position_embeddings", None) or torch.inf
        return most if padding is None else most - padding - 1

    @property
    def vocabulary(self) -> FrozenProduct:
        """From the last states to the logits."""
        return self._loaded[1]

    @property
    def nbytes(self) -> int:
        """Of all the frozen weights, at their precision."""
        return self._loaded[2]

    @cached_property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.whole(blank=True).parameters())

    def whole(self, blank: bool = False) -> Any:
        """A new copy of the model as transformers builds it, frozen and at the precision."""
        if blank:
            with torch.device("meta"):
                model = self.auto.from_config(deepcopy(self.config), trust_remote_code=False)
        else:
            model = self._pretrained()
            self.whole_bytes = round_weights(model, self.precision)
            self._narrowed(model.to(self.device))
        return model.eval().requires_grad_(False)

    def _pretrained(self) -> Any:
        refuse_unless_it_fits(4 * self.parameter_count, "its weights", "cpu")
        options = {"config": deepcopy(self.config), "dtype": torch.float32}
        model, report = self._read(
            self.auto.from_pretrained, output_loading_info=True, trust_remote_code=False, **options
        )
        if missing := sorted(key for key in report["missing_keys"] if "pooler." not in key):
            raise InputError(f"its weights lack {missing[0]}, which would be random", "model")
        return model

    @torch.no_grad()
    def lower(self, inputs: Mapping[str, Any], layers: int) -> Tensor:
        """The states that enter the top `layers` layers, or with none, the model's output."""
        inputs = {k: v.to(self.device) if torch.is_tensor(v) else v for k, v in inputs.items()}
        try:
            states: Tensor = self._cut(layers)(**inputs).last_hidden_state
            assert not layers, "the model skipped one of its layers"
        except _Reached as reached:
            states = reached.args[0]
        return states.cpu()

    def upper(self, layers: int, blank: bool = False) -> Any:
        """A new model of the top layers. Its main input is the states that `lower` gives."""
        if blank:
            return top_layers(self.blank, layers, packs=False)
        if layers not in self._packs:
            self._packs[layers] = can_pack(self._loaded[0], layers)
        return self._narrowed(top_layers(self._loaded[0], layers, self._packs[layers]))

    def _narrowed(self, model: Any) -> Any:
        if self._narrows:
            install(model, self._narrows())
        return model

    def _cut(self, layers: int) -> Any:
        if layers not in self._cut_copies:
            model = sharing_weights(self._loaded[0])
            if self._narrows:
                install_unadapted(model, self._narrows())
            if layers:
                watch_entry(model, layers, _stop)
            self._cut_copies = {layers: model}
        return self._cut_copies[layers]

    @cached_property
    def _loaded(self) -> tuple[Any, FrozenProduct, int]:
        model = self._pretrained()
        output = model.get_output_embeddings() if self.with_vocabulary else None
        scale, bias = (1.0, None) if output is None else output_layer(model)
        base = _with_frozen_layers(model.base_model)
        nbytes, weight = round_weights(base, self.precision), torch.empty(0)
        if output is not None:
            weight = output.weight.data
            if output.weight is not base.get_input_embeddings().weight:
                weight, own = store(weight, "fp32" if self.precision == "fp32" else "bf16")
                nbytes += own
        weight = (weight if scale == 1 else scale * weight).to(self.device)
        vocabulary = FrozenProduct(weight, None if bias is None else bias.to(self.device))
        return base.to(self.device), vocabulary, nbytes

    def _read(self, reader: Any, **options: Any) -> Any:
        try:
            with _quiet():
                return reader(
                    self.checkpoint.location, revision=self.checkpoint.revision, **options
                )
        except (OSError, ValueError) as error:
            raise InputError(f"cannot be loaded: {str(error).splitlines()[0]}", "model") from None


class _Reached(Exception):
    pass


def _stop(states: Tensor) -> None:
    raise _Reached(states)


def _with_frozen_layers(model: Any) -> Any:
    if getattr(model, "pooler", None) is not None:
        model.pooler = None
    for name, module in list(model.named_modules()):
        if type(module) in (nn.Linear, Conv1D):
            weight = module.weight.data
            weight = weight.T.contiguous() if isinstance(module, Conv1D) else weight
            bias = None if module.bias is None else module.bias.data
            model.set_submodule(name, FrozenLinear(weight, bias))
        elif type(module) is NewGELUActivation:  # the same formula, in one pass and not eight
            model.set_submodule(name, nn.GELU("tanh"))
    model.config.use_cache = False
    return model.eval().requires_grad_(False)


@contextmanager
def _quiet() -> Iterator[None]:
    """Loading only the base of a checkpoint is the intent, so its report is no news."""
    verbosity = hf.logging.get_verbosity()
    hf.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    hf.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        hf.logging.set_verbosity(verbosity)
