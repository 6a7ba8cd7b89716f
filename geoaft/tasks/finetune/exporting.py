"""A trained fit, as files that load outside a study."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from geoaft.errors import InputError
from geoaft.methods.method import Method
from geoaft.methods.peft_method import PEFT_MODEL, Peft
from geoaft.models.saving import save_adapter
from geoaft.tasks.finetune.task import FineTuning
from geoaft.tasks.streams import Stream

HEAD, SETTINGS = "head.safetensors", "export.json"


def as_whole_model(
    task: FineTuning, method: Method, kind: str, stream: Stream, weights: dict[str, Tensor]
) -> tuple[Any, Any]:
    """The problem and the model, with the weights of a fit that may have run on cached layers."""
    if task.precision != "fp32":
        raise InputError(
            f"its base was rounded to {task.precision}, which no library would load alike"
        )
    trained: Any = task.problem([stream])
    whole: Any = task.changed(cache=False).problem([stream])
    whole.start_from(trained)
    model = whole.model(method, 0, kind)
    targets = whole.checkpoint(model)
    # Only the numbers of the layers differ between the two sets of names, and not their order.
    if [each.shape for each in targets.values()] != [each.shape for each in weights.values()]:
        raise InputError(
            "this method builds other tensors on a whole model, so it cannot be exported"
        )
    with torch.no_grad():
        for target, source in zip(targets.values(), weights.values(), strict=True):
            target.copy_(source)
    return whole, model


def save(problem: Any, model: Any, method: Method, folder: Path, about: dict[str, Any]) -> None:
    """An adapter where a library has a format for it, and otherwise the whole model."""
    task, network = problem.task, model.network
    if isinstance(method, Peft):
        getattr(network, PEFT_MODEL, network).save_pretrained(folder)
        form = "peft"
    elif not method.wraps():
        if method.changes_attention():
            save_adapter(network, folder)
        form = "geoaft" if method.changes_attention() else "none"
    elif method.needs_whole_model():
        network.save_pretrained(folder)
        form = "model"
    else:
        raise InputError("no library can load what this method's `wrap` builds")
    tensors, settings = problem.exported_head(model)
    if tensors:
        save_file(
            {name: each.detach().cpu().contiguous() for name, each in tensors.items()},
            folder / HEAD,
        )
    base = {"base_model": task.checkpoint.location, "revision": task.checkpoint.revision}
    text = json.dumps(about | base | {"adapter": form} | settings, indent=1, ensure_ascii=False)
    (folder / SETTINGS).write_text(f"{text}\n", encoding="utf-8")
