"""A trained fit, as files that load outside a study."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import torch
from peft import PeftModel
from safetensors.torch import save_file
from torch import Tensor, nn

from geoaft.data.kinds import Dataset
from geoaft.errors import InputError
from geoaft.methods.method import Method
from geoaft.methods.peft_method import Peft
from geoaft.methods.peft_saving import save_peft_adapter, save_start
from geoaft.models.saving import load_adapter, save_adapter
from geoaft.tasks.finetune.task import FineTuning
from geoaft.tasks.streams import Stream

HEAD = "head.safetensors"
Form = Literal["geoaft", "peft", "model", "none"]


class Export:
    """One fit of a method, on the whole model, though it may have trained on cached layers."""

    def __init__(
        self, task: FineTuning[Dataset], method: Method, kind: str, stream: Stream
    ) -> None:
        if task.precision != "fp32":
            raise InputError(
                f"its base was rounded to {task.precision}, which no library would load alike; "
                "export a regime with `precision: fp32`"
            )
        if task.encoder.qk_dim:
            raise InputError(
                "its queries and keys were cut, which no library would do alike; "
                "export a regime with no `qk_dim`"
            )
        self.task, self.method, self.kind, self.form = task, method, kind, _form(method)
        trained: Any = task.problem([stream])
        whole: Any = task.changed(cache=False).problem([stream])
        self.problem, whole.start = whole, trained.start

    def write(self, weights: dict[str, Tensor], folder: Path) -> dict[str, Any]:
        """Save the adapter, the head and any tokenizer. Return what else a user must know."""
        self.model = self.problem.model(self.method, 0, self.kind)
        network, backbone = self.model.network, self.task.backbone
        with TemporaryDirectory() as scratch:
            start = save_start(network, Path(scratch)) if self.form == "peft" else None
            self._load(weights)
            if self.form == "peft":
                save_peft_adapter(network, folder, start)
            elif self.form == "geoaft":
                save_adapter(network, folder)
            elif self.form == "model":
                network.save_pretrained(folder)
        head, settings = self.problem.exported_head(self.model)
        if head:
            save_file({k: v.detach().cpu().contiguous() for k, v in head.items()}, folder / HEAD)
        if backbone.blank.main_input_name == "pixel_values":
            settings |= {key: backbone.image_settings[key] for key in ("image_mean", "image_std")}
        else:
            backbone.tokenizer.save_pretrained(folder)
        place, revision = backbone.checkpoint.location, backbone.checkpoint.revision
        base = {"base_model": place if revision else str(Path(place).resolve())}
        return {**base, "revision": revision, "adapter": self.form, **settings}

    @torch.no_grad()
    def test(self, folder: Path) -> dict[str, Tensor]:
        """What `evaluate` gives on test, for the network as a user would load it from `write`."""
        backbone = self.task.backbone
        if self.form == "model":
            network = backbone.auto.from_pretrained(folder, dtype=torch.float32)
        else:
            network = backbone.whole()
        if self.form == "geoaft":
            network = load_adapter(network, folder)
        elif self.form == "peft":
            network = PeftModel.from_pretrained(network, folder)
        self.model.network = network.to(self.task.device).eval()
        split = self.problem.task.test_split(self.problem)
        outputs: dict[str, Tensor] = self.problem.evaluate(self.model, split)
        return outputs

    @torch.no_grad()
    def _load(self, weights: dict[str, Tensor]) -> None:
        """A cut model numbers its layers from 0, so its tensors differ in name but not in order."""
        targets: dict[str, nn.Parameter] = self.problem.checkpoint(self.model)
        if [each.shape for each in targets.values()] != [each.shape for each in weights.values()]:
            raise InputError(
                "this method builds other tensors on a whole model than on cached layers; "
                "to export it, train it with `cache: false`"
            )
        for target, source in zip(targets.values(), weights.values(), strict=True):
            target.copy_(source)


def _form(method: Method) -> Form:
    """An adapter where a library has a format for it, and otherwise the whole model."""
    if isinstance(method, Peft):
        return "peft"
    if not method.wraps():
        return "geoaft" if method.changes_attention() else "none"
    if not method.needs_whole_model():
        raise InputError("no library can load what this method's `wrap` builds")
    return "model"
