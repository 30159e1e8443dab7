from dataclasses import replace

import numpy as np
import pytest

from sesamoid.geometry import Grid, affine_of


@pytest.fixture
def restored():
    """Return a function that stores an image or label map with its axes reordered and reversed, in the same place."""

    def restore(volume, order, flips):
        signs = np.where(flips, -1, 1)
        affine = volume.grid.affine @ affine_of(np.diag(signs), (signs < 0) * (np.array(volume.grid.shape) - 1))
        data = np.flip(volume.data, np.flatnonzero(flips)).transpose(order).copy()
        return replace(volume, data=data, grid=Grid(data.shape, affine[:, [*order, 3]]))

    return restore
