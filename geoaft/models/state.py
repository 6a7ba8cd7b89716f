"""Moving an attached adapter's tensors to and from a folder."""

from collections.abc import Collection, Iterable
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from geoaft.errors import InputError, under
from geoaft.models import storage
from geoaft.models.adapter import adapters
from geoaft.models.fingerprint import Fingerprint
from geoaft.models.trainable import trained_tensors
from geoaft.models.unwrapping import own_tensors


def write_state(model: PreTrainedModel, folder: Path, peft_adapters: Iterable[str]) -> None:
    trained = trained_tensors(model)
    manifest = storage.Manifest(
        config=adapters(model)[0].settings.to_dict(),
        base=Fingerprint.of(model, skipping=trained),
        model_tensors=tuple(trained),
        peft_adapters=tuple(peft_adapters),
    )
    storage.write(folder, manifest, _tensors(model, trained))


def read_state(model: PreTrainedModel, folder: Path, manifest: storage.Manifest) -> None:
    """Fill the attached adapter. Nothing is written until every check has passed."""
    with under(file=folder):
        targets = _tensors(model, manifest.model_tensors)
    saved = storage.read_tensors(folder / storage.TENSORS, like=targets)
    storage.check_pairing(folder, manifest)
    with torch.no_grad():
        for name, target in targets.items():
            target.copy_(saved[name])
            # What is trainable is saved, so this also keeps it in the next save.
            if isinstance(target, nn.Parameter):
                target.requires_grad_()


def _tensors(model: PreTrainedModel, trained: Collection[str]) -> dict[str, Tensor]:
    own = own_tensors(model)
    for name in trained:
        if name not in own:
            raise InputError(
                f"the adapter was trained with {name}, which {type(model).__name__} does not "
                "have; load the model with the class that it was trained as"
            )
    tensors = {f"model.{name}": own[name] for name in trained}
    for adapter in adapters(model):
        tensors |= adapter.state_dict(prefix=f"{adapter.name}.", keep_vars=True)
    return tensors
