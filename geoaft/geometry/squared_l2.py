"""g(u, v) = −‖u − v‖²"""

import torch
from torch import Tensor

from geoaft.geometry.family import Family
from geoaft.geometry.forms import Bilinear, Form
from geoaft.geometry.heads import each, squared_norm
from geoaft.geometry.vectors import squared_length
from geoaft.kernels.formula import Formula, Score


@Formula
def squared_l2(u: Tensor, v: Tensor) -> Tensor:
    return -squared_length(u - v)


class SquaredL2(Family):
    def score_formula(self) -> Score:
        return squared_l2.of()

    def form(self, u: Tensor, v: Tensor, weight: Tensor) -> Form:
        """2u·v − ‖v‖², since −‖u‖² is a row constant."""
        return Bilinear(u * each(2 * weight), v, squared_norm(v) * -weight.unsqueeze(-1))

    def metric(self, query_projection: Tensor, key_projection: Tensor) -> Tensor:
        return euclidean_metric(query_projection, key_projection)


def euclidean_metric(query_projection: Tensor, key_projection: Tensor) -> Tensor:
    """PqᵀPk above PkᵀPk: the cross term and the key term, which rotating u and v leaves alone."""
    return torch.cat([query_projection, key_projection], -1).mT @ key_projection
