"""Each task on a small and a large input of a user's own, through `geoaft check` and `snakemake`.

    python -m benchmarks.tasks [--tasks prototype jepa ...] [--sizes small large] [--cores 2]

Every study has `base`, a geometry and a comparator, with 2 search fits and 5 final ones each.
The data is random, at sizes that no registered study has.
"""

import argparse
import csv
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from benchmarks.commands import FILE, measure, study_folder
from benchmarks.common import print_header, print_machine, print_row

ENCODER, DECODER = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
WORDS = "the a of card bank river stone late green sent why how my was not new old far".split()  # noqa: SIM905


def text(random, longest):
    return " ".join(random.choice(WORDS, random.integers(longest // 2, longest + 1)))


def table(home, columns, rows):
    with (home / "data.csv").open("w", newline="") as file:
        csv.writer(file).writerows([columns, *rows])
    return {"path": "data.csv"} | {name: name for name in columns}


def synthetic(home, random, heads, tokens, head_dim):
    counts = {f"{split}_sequences": 24 for split in ("train", "validation", "test")}
    shape = {"heads": heads, "tokens": tokens, "head_dim": head_dim}
    return {"teacher": {"family": "l1"}, "steps": 100} | shape | counts


def prototype(home, random, examples, features, classes):
    labels = np.arange(examples) % classes
    means = random.standard_normal((classes, features), np.float32)
    noise = 3 * random.standard_normal((examples, features), np.float32)
    np.savez(home / "data.npz", embeddings=means[labels] + noise, labels=labels)
    return {"data": {"path": "data.npz"}, "steps": 100}


def retrieval(home, random, queries, documents):
    asked = [text(random, 12) for _ in range(queries)]
    rows = [(asked[n % queries], text(random, 20)) for n in range(documents)]
    return {"data": table(home, ("query", "document"), rows), "model": ENCODER, "steps": 100}


def hierarchy(home, random, names):
    nodes = [f"{text(random, 3)} {n}" for n in range(names)]
    rows = [(nodes[n], nodes[(n - 1) // 4]) for n in range(1, names)]
    return {"data": table(home, ("child", "parent"), rows), "model": ENCODER, "steps": 100}


def classification(home, random, texts, classes):
    rows = [(text(random, 24), n % classes) for n in range(texts)]
    return {"data": table(home, ("text", "label"), rows), "model": ENCODER, "steps": 20}


def language_model(home, random, articles, words):
    rows = [(text(random, words),) for _ in range(articles)]
    return {"data": table(home, ("text",), rows), "model": DECODER, "steps": 5, "batch_size": 2}


def jepa(home, random, images, pixels):
    for n in range(images):
        (folder := home / "images" / str(n % 6)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(pixels, pixels), dtype=np.uint8)).save(
            folder / f"{n}.png"
        )
    return {"data": {"path": "images"}, "image_size": pixels, "steps": 20}


SIZES = {
    synthetic: {"heads": (1, 4), "tokens": (12, 200), "head_dim": (12, 48)},
    prototype: {"examples": (500, 100_000), "features": (20, 200), "classes": (5, 500)},
    retrieval: {"queries": (60, 3_000), "documents": (200, 12_000)},
    hierarchy: {"names": (150, 9_000)},
    classification: {"texts": (200, 6_000), "classes": (4, 40)},
    language_model: {"articles": (10, 60), "words": (100, 600)},
    jepa: {"images": (180, 12_000), "pixels": (21, 35)},
}


def make_study(parent, task, size):
    """The study's folder, and its size in words."""
    sizes = {key: values[size == "large"] for key, values in SIZES[task].items()}
    name = f"{task.__name__}-{size}"
    (home := parent / f"{name}-data").mkdir()
    regime = task(home, np.random.default_rng(0), **sizes) | {"task": task.__name__}
    if "data" in regime:
        regime["data"]["path"] = str(home / regime["data"]["path"])
    grid = {"grid": {"lr": [0.003, 0.03]}}
    other = {"kind": "predictor", "distance": "cosine"} if task is jepa else {"kind": "lora"}
    study = {
        "format": 1,
        "study": name,
        "seeds": {"search": [100], "final": [0, 1, 2, 3, 4]},
        "search": {"trials": 2},
        "regimes": {"own": regime},
        "methods": {"lp": {"kind": "geoaft", "tied": True} | grid, "other": other | grid},
    }
    return study_folder(parent, name, study), ", ".join(f"{n:,} {k}" for k, n in sizes.items())


def main():
    tasks = {task.__name__: task for task in SIZES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=tasks, default=list(tasks))
    parser.add_argument(
        "--sizes", nargs="+", choices=("small", "large"), default=("small", "large")
    )
    parser.add_argument("--cores", type=int, default=2)
    arguments = parser.parse_args()
    commands = (f"geoaft freeze {FILE}", f"snakemake --cores {arguments.cores}")
    print_header("Task", "Input", "`check`", "`freeze`", "`snakemake`")
    for name in arguments.tasks:
        for size in arguments.sizes:
            with TemporaryDirectory() as parent:
                folder, shown = make_study(Path(parent), tasks[name], size)
                costs = [measure(folder, each) for each in (f"geoaft check {FILE}", *commands)]
            print_row(f"`{name}`", shown, *(f"{cost.seconds:.1f} s" for cost in costs))
    print()
    print_machine()


if __name__ == "__main__":
    main()
