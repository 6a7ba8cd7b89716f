"""Fine-tune DINOv2-small on scikit-learn's digits with GeoAFT, then save and reload the adapter."""

import argparse
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch.utils.data import default_collate
from transformers import AutoModelForImageClassification, Trainer, TrainingArguments, set_seed

import geoaft


def base_model() -> torch.nn.Module:
    return AutoModelForImageClassification.from_pretrained(
        "facebook/dinov2-small", revision="ed25f3a31f01632728cabb09d1542f84ab7b0056", num_labels=10
    )


def digits() -> list[dict[str, torch.Tensor]]:
    """The 8 × 8 images, enlarged to 4 × 4 patches."""
    data = load_digits()
    images = torch.tensor(data.images, dtype=torch.float32).unsqueeze(1) / 8 - 1
    images = torch.nn.functional.interpolate(images, 56, mode="bilinear").expand(-1, 3, -1, -1)
    labels = torch.tensor(data.target)
    return [{"pixel_values": x, "labels": y} for x, y in zip(images, labels, strict=True)]


@torch.no_grad()
def accuracy(model: torch.nn.Module, batch: dict[str, torch.Tensor]) -> float:
    logits = model.eval()(pixel_values=batch["pixel_values"].to(model.device)).logits
    return (logits.argmax(-1).cpu() == batch["labels"]).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where to save the adapter")
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    set_seed(0)
    train, test = train_test_split(digits(), test_size=200, random_state=0)

    config = geoaft.GeoAFTConfig(family="lp", dim=8, layers=[-2, -1])
    model = geoaft.attach(base_model(), config, calibration=default_collate(train[:32]))

    arguments = TrainingArguments(
        options.folder,
        max_steps=options.steps,
        learning_rate=0.005,
        per_device_train_batch_size=16,
        dataloader_pin_memory=False,
        save_strategy="no",
        report_to=[],
    )
    Trainer(model, arguments, train_dataset=train).train()
    geoaft.save_adapter(model, options.folder)

    reloaded = geoaft.load_adapter(base_model(), options.folder)
    print(f"test accuracy, trained:  {accuracy(model, default_collate(test)):.3f}")
    print(f"test accuracy, reloaded: {accuracy(reloaded, default_collate(test)):.3f}")


if __name__ == "__main__":
    main()
