import zlib
from base64 import b64decode
from io import BytesIO
from itertools import permutations

import numpy as np
import PIL.Image
import pytest

from sesamoid.geometry import Grid, Image, LabelMap, Landmarks, affine_of
from sesamoid.report import Scene
from sesamoid.report.slices import Detail, pack

DETAIL = Detail(slices=5, pixels=64)


def scene(order=(0, 1, 2), signs=(1, 1, 1)):
    """Label 2000 is the right, front, upper corner of label 1. The axes of the file lie in any order."""
    shape, spacing = np.take([20, 16, 12], order), np.diag([1.0, 2, 3])[:, order] * signs
    grid = Grid(tuple(shape), affine_of(spacing, -spacing @ (shape - 1) / 2))
    points = grid.points_mm()
    data = np.where((points > -3.1).all(axis=-1), 2000, 1)
    landmarks = Landmarks(("corner",), np.array([[9.5, 15, 16.5]]), np.array([False]))
    return Scene(Image(data, grid), LabelMap(data, grid, {2000: "corner"}), landmarks=landmarks)


def test_planes_hang_with_right_front_and_top_first():
    view = pack(scene(), DETAIL)
    assert [plane["spacing_mm"] for plane in view["planes"]] == [[2, 1], [3, 1], [3, 2]]
    assert view["landmarks"][0]["at"] == [0, 0, 0]
    for plane in view["planes"]:
        labels = np.frombuffer(zlib.decompress(b64decode(plane["labels"])), "<u2").reshape(-1, *plane["size"])
        grey = np.asarray(PIL.Image.open(BytesIO(b64decode(plane["image"])))).reshape(labels.shape)
        assert view["labels"][labels[0, 0, 0] - 1]["name"] == "2000 corner"
        assert labels[0, -1, 0] == labels[0, 0, -1] == labels[-1, 0, 0] == 1
        assert np.array_equal(grey > 107, labels == 2)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_the_order_of_a_file_s_axes_changes_nothing(order):
    assert pack(scene(order, (-1, 1, -1)), DETAIL) == pack(scene(), DETAIL)


def test_a_large_scan_is_cropped_round_its_labels_and_thinned():
    grid = Grid((300, 300, 20), np.eye(4))
    data = np.zeros(grid.shape, np.uint8)
    data[100:200, 140:160, 5:8] = 1
    axial = pack(Scene(labels=LabelMap(data, grid)), DETAIL)["planes"][0]
    assert max(axial["size"]) <= 64
    assert (axial["slices"], axial["start"]) == ([12, 13, 14], [110, 70])


def test_an_empty_mask_shows_the_whole_scan():
    whole = scene()
    empty = LabelMap(np.zeros(whole.image.grid.shape, np.uint8), whole.image.grid)
    assert pack(Scene(whole.image, empty), DETAIL)["planes"][0]["size"] == (16, 20)
