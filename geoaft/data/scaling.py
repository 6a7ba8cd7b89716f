"""Taking the units out of a table's columns."""

import numpy as np
from numpy.typing import NDArray

from geoaft.data.duplicates import number
from geoaft.data.kinds import Rows, WithInputs

_GRID = 2.0**24
_CLEAR = np.pi / 4  # below 1, which some row must reach, and no value that a tidy table gives


def standardised(data: WithInputs, train: Rows) -> NDArray[np.float64]:
    """Each column with mean 0 and variance 1 over the training rows, or 0 if it is constant there.

    A column of lists is an embedding, whose coordinates keep their relative scale.
    """
    features, column = np.asarray(data.inputs, np.float64), number(data.columns)
    known = features[train]
    varies = np.ptp(known, axis=0) > 0
    variance = np.bincount(column, known.var(0) * varies) / np.bincount(column)
    spread = np.where(varies, np.sqrt(variance[column]), np.inf)
    scaled = (features - known.mean(0)) / spread
    # A column's direction, or round-off, could otherwise flip the sign of a principal axis.
    known = scaled[train]
    leading = known[(abs(known) > _CLEAR * known.std(0)).argmax(0), np.arange(len(column))]
    rounded: NDArray[np.float64] = np.rint(scaled * np.sign(leading) * _GRID) / _GRID + 0.0
    return rounded
