"""One query and seven keys, scored by four families: `python -m geoaft.workflow.illustrating`.

The report draws the scores. It may not load torch, so this is a job of its own.
"""

from typing import Any

import torch

from geoaft import files
from geoaft.geometry.family import build_family
from geoaft.report.programme import ILLUSTRATION, Illustration, View

QUERY = (1.2, 1.0)
KEYS = ((3.1, 2.8), (1.95, 1.75), (0.0, 1.0), (1.4, 2.7), (2.8, 0.1), (-0.3, 2.5), (0.1, -0.4))
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "Dot product": ("dot", {}),
    "Euclidean": ("l2", {}),
    "L1": ("l1", {}),
    "Mahalanobis": ("mahalanobis", {"condition": 16}),
}
_EXTENT, _GRID = (-1.1, 3.6), 95


@torch.no_grad()
def illustrate() -> Illustration:
    ticks = torch.linspace(*_EXTENT, _GRID)
    grid = torch.cartesian_prod(ticks, ticks).flip(-1)
    points = torch.cat([torch.tensor(KEYS), grid])[None, None]
    views = []
    for title, (name, settings) in FAMILIES.items():
        family = build_family(name, 1, 2, settings)
        scores = family(torch.tensor([[[QUERY]]]), points).flatten().double().round(decimals=4)
        field = scores[len(KEYS) :].view(_GRID, _GRID)
        views.append(View(title=title, scores=scores[: len(KEYS)].tolist(), field=field.tolist()))
    return Illustration(query=QUERY, keys=KEYS, extent=_EXTENT, views=tuple(views))


if __name__ == "__main__":
    files.write(ILLUSTRATION, illustrate().model_dump_json().encode())
