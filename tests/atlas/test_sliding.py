"""A column of four like blocks, sought in a column of seven."""

import numpy as np
import pytest

from sesamoid.atlas.sliding import Stencil
from sesamoid.geometry import Grid, affine_of, apply
from sesamoid.geometry.transform import Transform
from sesamoid.geometry.votes import most_probable

PERIOD = 12
ATLAS, SCAN = Grid((16, 20, 60), np.eye(4)), Grid((24, 40, 110), np.eye(4))


def block(number, corner=(0, 0, 0)):
    low = np.add(corner, (3, 5, 6 + PERIOD * number))
    return tuple(map(slice, low, low + np.array([10, 10, 9]), strict=True))


@pytest.fixture(scope="module")
def stencil():
    classes = np.zeros(ATLAS.shape, np.uint16)
    for number in range(4):
        classes[block(number)] = number + 1
    return Stencil.of(classes, ATLAS, size_mm=30.0)


@pytest.mark.parametrize("first", [0, 1, 3])
def test_one_known_block_places_the_column_though_most_are_misnumbered(stencil, first):
    corner, probabilities = (4, 11, 5), np.zeros((5, *SCAN.shape), np.float32)
    probabilities[0] = 1
    for number in range(7):
        shares = [0, 1, 0, 0, 0] if number == first else [0, 0, 0.25, 0.45, 0.3]
        probabilities[:, *block(number, corner)] = np.reshape(shares, (5, 1, 1, 1))
    found = most_probable(probabilities)
    best, centre = stencil.poses(found, SCAN, np.eye(3))[0], np.array([[8.0, 10, 28]])
    assert apply(best, centre)[0] == pytest.approx(centre[0] + corner + [0, 0, PERIOD * first], abs=2)

    def likelihood(levels):
        pose = affine_of(np.eye(3), np.add(corner, [0, 0, PERIOD * (first + levels)]))
        return stencil.likelihood(found, SCAN, Transform.affine(ATLAS, pose))

    assert likelihood(0) > max(map(likelihood, (-1, -0.5, 0.5, 1))) + 0.3
