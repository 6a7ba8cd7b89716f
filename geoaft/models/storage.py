"""The two files of a saved adapter: a JSON manifest and safetensors."""

import json
from collections.abc import Iterable, Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from geoaft import files
from geoaft.errors import InputError, under
from geoaft.models.fingerprint import Fingerprint
from geoaft.options import Options

FORMAT = 2
MANIFEST, TENSORS = "geoaft_config.json", "geoaft_model.safetensors"


class Manifest(Options):
    format: int = FORMAT
    config: dict[str, Any]
    base: Fingerprint
    model_tensors: tuple[str, ...]
    """The model's own tensors that were trained and saved, such as a task head."""
    frozen_tensors: tuple[str, ...] = ()
    """Saved too, as the checkpoint did not supply them. Format 1 has none."""
    peft_adapters: tuple[str, ...]
    """The PEFT adapters saved in the same folder, the active one first."""
    whole_model: bool = False
    """Whether the model is saved here too. PEFT's default adapter then has a subfolder."""
    sha256: str = ""
    """Of the tensor file, so that the files of two different saves are never paired."""

    @property
    def replaced(self) -> tuple[str, ...]:
        return self.model_tensors + self.frozen_tensors


def write(folder: Path, manifest: Manifest, tensors: Mapping[str, Tensor]) -> None:
    # Copies, as safetensors refuses tied tensors.
    content = safetensors.torch.save(
        {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    )
    manifest = manifest.model_copy(update={"sha256": sha256(content).hexdigest()})
    files.write(folder / TENSORS, content)
    files.write(folder / MANIFEST, f"{manifest.model_dump_json(indent=2)}\n".encode())


def read_manifest(folder: Path) -> Manifest:
    with under(file=folder / MANIFEST):
        content = _read(folder / MANIFEST)
        try:
            values = json.loads(content)
        except ValueError as error:
            raise InputError(f"truncated or not JSON ({error}); copy or save it again") from None
        version = values.get("format") if isinstance(values, dict) else None
        if version not in range(1, FORMAT + 1):
            raise InputError(
                f"this geoaft reads formats 1 to {FORMAT}, not {version!r}; if a later one saved "
                "the adapter, upgrade geoaft",
                "format",
            )
        return Manifest.parse(values)


def read_tensors(path: Path) -> dict[str, Tensor]:
    with under(file=path):
        try:
            return safetensors.torch.load(_read(path))
        except SafetensorError as error:
            raise InputError(f"truncated or damaged ({error}); copy or save it again") from None


def check_tensors(
    folder: Path, manifest: Manifest, found: Mapping[str, Tensor], wanted: Mapping[str, Tensor]
) -> None:
    """The file must have exactly the names and shapes wanted, and belong to this manifest."""
    with under(file=folder / TENSORS):
        _check_match(found, wanted)
        if sha256(_read(folder / TENSORS)).hexdigest() != manifest.sha256:
            raise InputError(
                f"damaged, or from another save than {MANIFEST}; copy or save both files again"
            )


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise InputError("no such file; give the whole folder that save_adapter wrote")
    return path.read_bytes()


def _check_match(found: Mapping[str, Tensor], wanted: Mapping[str, Tensor]) -> None:
    if missing := wanted.keys() - found.keys():
        raise InputError(f"missing tensors: {some(missing)}; save the adapter again")
    if extra := found.keys() - wanted.keys():
        raise InputError(f"extra tensors: {some(extra)}; save the adapter again")
    for name, tensor in found.items():
        if tensor.shape != wanted[name].shape:
            raise InputError(
                f"saved with shape {tuple(tensor.shape)}, where this model needs "
                f"{tuple(wanted[name].shape)}; build the model as it was built for training",
                name,
            )


def some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:3]) + (f" and {len(ordered) - 3} more" if ordered[3:] else "")
