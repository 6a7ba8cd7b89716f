"""A stand-in for your training script. It knows nothing of GeoAFT, beyond the table it writes."""

import argparse
import csv
import math
import random
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--method", choices=["linear", "quadratic"])
parser.add_argument("--lr", type=float)
parser.add_argument("--seed", type=int)
parser.add_argument("--splits")
parser.add_argument("--out", type=Path)
args = parser.parse_args()

# Every method and seed gets the same data: is a noisy point inside a circle?
draw = random.Random(0)
points = [(draw.gauss(0, 1), draw.gauss(0, 1)) for _ in range(900)]
data = [(x, y, (x - 0.5) ** 2 + y**2 + draw.gauss(0, 0.5) < 1.5) for x, y in points]
splits = {"train": data[:300], "validation": data[300:500], "test": data[500:]}
weights = [0.0] * 5


def features(x: float, y: float) -> list[float]:
    return [1, x, y, x * x, y * y] if args.method == "quadratic" else [1, x, y, 0, 0]


def probability(x: float, y: float) -> float:
    logit = sum(w * f for w, f in zip(weights, features(x, y), strict=True))
    return 1 / (1 + math.exp(-max(-30, min(30, logit))))


for x, y, label in random.Random(args.seed).choices(splits["train"], k=2000):
    step = args.lr * (label - probability(x, y))
    weights = [w + step * f for w, f in zip(weights, features(x, y), strict=True)]

# What GeoAFT needs: a row for each example of each split that it asks for.
with args.out.open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["split", "example", "accuracy", "loss"])
    for split in args.splits.split(","):
        for example, (x, y, label) in enumerate(splits[split]):
            right = probability(x, y) if label else 1 - probability(x, y)
            table.writerow([split, example, int(right > 0.5), -math.log(right)])
