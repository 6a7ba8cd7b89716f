"""`save_adapter` and `load_adapter`."""

from os import PathLike
from pathlib import Path

from peft import PeftModel
from torch import nn
from transformers import PreTrainedModel

from geoaft.errors import InputError, under
from geoaft.models import hub, storage
from geoaft.models.adapter import adapters
from geoaft.models.attaching import attach
from geoaft.models.config import GeoAFTConfig
from geoaft.models.fingerprint import Fingerprint
from geoaft.models.integrations.peft import peft_adapters, with_peft_adapters
from geoaft.models.integrations.sentence_transformers import inside
from geoaft.models.integrations.transformers import has_peft_adapter, save_adapters
from geoaft.models.rollback import all_or_nothing
from geoaft.models.state import holds_state, read_state, write_state
from geoaft.models.unsupplied import drawn, resized
from geoaft.models.unwrapping import pretrained


def save_adapter(model: nn.Module, folder: str | PathLike[str]) -> None:
    """Save all that the base checkpoint lacks: the adapter, a task head, PEFT's own adapters."""
    folder, held = Path(folder), inside(model)
    if not adapters(pretrained(model)):
        raise InputError("this model has no GeoAFT adapter to save; call geoaft.attach first")
    if folder.is_file():
        raise InputError(f"{folder} is a file; give a folder to save the adapter in")
    if not peft_adapters(held):
        write_state(model, folder, peft_adapters=())
    elif isinstance(held, PeftModel):
        held.save_pretrained(str(folder))  # which `attach` has extended
        if held is not model:  # for a SentenceTransformer's other modules
            write_state(model, folder, peft_adapters(held))
    elif has_peft_adapter(held):
        save_adapters(model, folder)
    else:
        raise InputError(
            "this model holds PEFT layers that would be left out of the save; "
            "pass the PeftModel that get_peft_model returned"
        )


def load_adapter(
    model: nn.Module,
    folder: str | PathLike[str],
    *,
    revision: str | None = None,
    check_base: bool = True,
) -> nn.Module:
    """Attach a saved adapter to its base model, ready to run or to train further.

    `folder` may be a name on the Hub, at `revision`. Use the result: it is a PeftModel around a
    transformers model if a PEFT adapter was saved too. `check_base=False` accepts other weights
    of the same shape, such as a quantised copy.
    """
    inner, folder = pretrained(model), hub.locate(folder, revision)
    manifest, config = _read(folder)
    attached = adapters(inner)
    # `from_pretrained` may have restored this very adapter.
    is_restored = bool(attached) and attached[0].settings == config and holds_state(inner, folder)
    with all_or_nothing(model), under(file=folder):
        manifest.base.check_type(inner.config.model_type)
        # PEFT comes first, as it may replicate layers, or put saved modules in place.
        if inside(model) is model:
            model = with_peft_adapters(model, folder, manifest, wrap=True)
        else:
            with_peft_adapters(inside(model), folder, manifest, wrap=False)
        given = Fingerprint.of(inner, manifest.replaced)
        manifest.base.check_shape(given)
        if check_base:
            manifest.base.check_weights(given)
            _check_nothing_is_redrawn(inner, manifest)
        read_state(model if is_restored else attach(model, config), folder, manifest)
    return model


def restore_adapter(model: PreTrainedModel, folder: Path) -> None:
    """Attach the adapter in the folder that `model` was just loaded from, with any task head."""
    manifest, config = _read(folder)
    with under(file=folder):
        if manifest.peft_adapters:
            with_peft_adapters(model, folder, manifest, wrap=False)
            # A method that rewrites the base as it loads, such as PiSSA, has now done so twice.
            given = Fingerprint.of(model, manifest.replaced)
            manifest.base.check_shape(given)
            manifest.base.check_weights(given)
        read_state(attach(model, config), folder, manifest, any_head=True)


def _read(folder: Path) -> tuple[storage.Manifest, GeoAFTConfig]:
    manifest = storage.read_manifest(folder)
    with under("config", file=folder / storage.MANIFEST):
        return manifest, GeoAFTConfig(**manifest.config)


def _check_nothing_is_redrawn(model: PreTrainedModel, manifest: storage.Manifest) -> None:
    """Format 1 neither holds nor fingerprints the weights that a checkpoint did not supply."""
    if manifest.format > 1 or manifest.peft_adapters:  # PEFT saves embeddings that it resized
        return
    lacking = (drawn(model) | resized(model, if_unknown=False)) - set(manifest.replaced)
    # With no task head, a pooler feeds nothing that was trained.
    if lacking := {name for name in lacking if not name.startswith("pooler.")}:
        raise InputError(
            f"neither the checkpoint nor this adapter holds {storage.some(lacking)}, so they were "
            "drawn at random; seed the load as for training and pass check_base=False, or retrain"
        )
