from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sesamoid.errors import InputError
from sesamoid.geometry import Grid, LabelMap, affine_of
from sesamoid.measure import cartilage_thickness
from sesamoid.phantoms import knee

BONE, CARTILAGE = 1, 2
SPACING = np.array([0.625, 0.625, 1.0])
RADIUS, HOLE_RADIUS = 15.0, 4.5


# A shape gives each point's height over the bone, whether it is over the plate and over the hole, and both their areas.
def sphere(x, y, z):
    distance, cosine = np.sqrt(x * x + y * y + z * z), np.cos(HOLE_RADIUS / RADIUS)
    return distance - RADIUS, True, z > cosine * distance, 4 * np.pi * RADIUS**2, 2 * np.pi * RADIUS**2 * (1 - cosine)


def cap(x, y, z):
    height, _, hole, whole_mm2, hole_mm2 = sphere(x, y, z)
    return height, z > (height + RADIUS) / 2, hole, whole_mm2 / 4, hole_mm2


def cylinder(x, y, z):
    around = np.arctan2(x, z) * RADIUS
    plate, hole = (np.abs(y) < 12) & (np.abs(around) < 16), np.hypot(around, y) < HOLE_RADIUS
    return np.hypot(x, z) - RADIUS, plate, hole, 24 * 32, np.pi * HOLE_RADIUS**2


def disc(x, y, z):
    return z, np.hypot(x, y) < 15, np.hypot(x, y) < HOLE_RADIUS, np.pi * 15**2, np.pi * HOLE_RADIUS**2


def endless(x, y, z):
    return z, True, False, np.inf, 0


def shell(shape, thickness_mm, *, holed=False, seed=0, gap_mm=0.0):
    """Return a shell in a random pose, its true plate and hole areas, and each voxel's place in the shell's frame."""
    rng, size = np.random.default_rng(seed), (50 / SPACING).astype(int)
    grid = Grid(tuple(size), affine_of(np.diag(SPACING), rng.uniform(-0.5, 0.5, 3) - SPACING * (size - 1) / 2))
    places = grid.to_world(np.moveaxis(np.indices(size), 0, 3)) @ Rotation.random(random_state=rng).as_matrix()
    height, plate, hole, plate_mm2, hole_mm2 = shape(*np.moveaxis(places, 3, 0))
    layer = (height >= gap_mm) & (height < gap_mm + thickness_mm) & plate & ~(hole & np.bool_(holed))
    return LabelMap(np.where(height < 0, BONE, layer * CARTILAGE), grid), plate_mm2, hole_mm2 * holed, places


def table(result, side="", region=""):
    return {row.measure: row.value for row in result.measurements if (row.side, row.region) == (side, region)}


@pytest.mark.parametrize("holed", [False, True])
@pytest.mark.parametrize("thickness_mm", [1, 1.7, 2.5, 4])
@pytest.mark.parametrize("shape", [sphere, cap, cylinder, disc])
def test_analytic_shells(shape, thickness_mm, holed):
    labels, plate_mm2, hole_mm2, _ = shell(shape, thickness_mm, holed=holed, seed=int(10 * thickness_mm) + holed)
    found = table(cartilage_thickness(labels, CARTILAGE, BONE))
    assert found["thickness_mean"] == pytest.approx(thickness_mm * (1 - hole_mm2 / plate_mm2), abs=0.05)
    assert found["thickness_covered_mean"] == pytest.approx(thickness_mm, abs=0.05)
    assert found["denuded_area"] == pytest.approx(hole_mm2, rel=0.1)
    assert found["plate_area"] == pytest.approx(plate_mm2, rel=0.03)


@pytest.mark.parametrize("thickness_mm", [1, 2.5, 4])
@pytest.mark.parametrize("shape", [sphere, cap, cylinder, disc])
def test_analytic_shells_without_a_bone(shape, thickness_mm):
    result = cartilage_thickness(shell(shape, thickness_mm, seed=1)[0], CARTILAGE)
    assert table(result)["thickness_mean"] == pytest.approx(thickness_mm, abs=0.05)
    assert np.median(result.thickness_mm) == pytest.approx(thickness_mm, abs=0.1)
    assert "denuded_area" not in table(result)


@pytest.mark.parametrize("bone", [BONE, None])
def test_a_plate_cut_by_the_field_of_view(bone):
    found = table(cartilage_thickness(shell(endless, 3, seed=2)[0], CARTILAGE, bone))
    assert found["thickness_mean"] == pytest.approx(3, abs=0.05)


def test_a_gap_between_the_masks_is_neither_cartilage_nor_bare_bone():
    found = table(cartilage_thickness(shell(cap, 2, gap_mm=0.7)[0], CARTILAGE, BONE))
    assert (found["thickness_mean"], found["denuded_area"]) == pytest.approx((2, 0), abs=0.05)


def test_a_shallow_defect_is_not_denuded():
    holed, thin = shell(disc, 4, holed=True)[0], shell(disc, 1.5)[0]
    result = cartilage_thickness(replace(holed, data=np.maximum(holed.data, thin.data)), CARTILAGE, BONE)
    assert table(result)["denuded_area"] == 0
    assert table(result)["thickness_mean"] == pytest.approx(4 - 2.5 * (HOLE_RADIUS / 15) ** 2, abs=0.05)


@pytest.mark.parametrize("bone", [BONE, None])
def test_mirroring_and_axis_order_change_nothing(restored, bone):
    labels = shell(cap, 2, holed=True)[0]
    result = cartilage_thickness(labels, CARTILAGE, bone)
    mirrored = cartilage_thickness(replace(labels, data=labels.data[::-1]), CARTILAGE, bone)
    assert table(mirrored) == pytest.approx(table(result), rel=0.01)
    assert table(mirrored)["thickness_mean"] == pytest.approx(table(result)["thickness_mean"], abs=0.005)
    order = (2, 0, 1), (True, False, True)
    stored = cartilage_thickness(restored(labels, *order), CARTILAGE, bone)
    assert table(stored) == pytest.approx(table(result), rel=1e-4)
    np.testing.assert_allclose(stored.image.data, restored(result.image, *order).data, atol=0.1)


def test_the_maps_lie_on_the_cartilage_and_the_bone():
    labels = shell(cap, 3, holed=True)[0]
    result = cartilage_thickness(labels, CARTILAGE, BONE)
    assert np.array_equal(result.image.data > 0, labels.data == CARTILAGE)
    assert np.percentile(result.image.data[labels.data == CARTILAGE], [5, 95]) == pytest.approx(3, abs=0.25)
    off_bone_mm = np.linalg.norm(result.vertices_mm, axis=1) - RADIUS
    assert abs(off_bone_mm.mean()) < 0.05
    assert np.abs(off_bone_mm).max() < SPACING.max() / 2
    assert result.thickness_mm.min() == 0
    first, second, third = result.vertices_mm[result.faces.T]
    assert np.mean(np.sum(np.cross(second - first, third - first) * first, axis=1) > 0) > 0.99


@pytest.mark.parametrize("on_cartilage_only", [False, True])
def test_regions_share_out_the_plate(on_cartilage_only):
    thin, _, _, places = shell(disc, 2)
    halves = np.where(places[..., 0] < 0, 1, 2)
    labels = replace(thin, data=np.where(halves == 1, thin.data, shell(disc, 3)[0].data))
    regions = LabelMap(halves * (labels.data == CARTILAGE) if on_cartilage_only else halves, labels.grid, {1: "thin"})
    result = cartilage_thickness(labels, CARTILAGE, BONE, regions=regions)
    parts = [table(result, region=name) for name in ("thin", "2")]
    assert [part["thickness_mean"] for part in parts] == pytest.approx([2, 3], abs=0.1)  # the step is blurred
    assert sum(part["plate_area"] for part in parts) == pytest.approx(table(result)["plate_area"])


def test_two_knees_in_one_scan_are_measured_apart():
    left, right = shell(cap, 2)[0], shell(cap, 3, holed=True)[0]
    data = np.concatenate([left.data, np.zeros_like(left.data), right.data])
    result = cartilage_thickness(LabelMap(data, Grid(data.shape, left.grid.affine)), CARTILAGE, BONE)
    assert [table(result, side)["thickness_covered_mean"] for side in ("left", "right")] == pytest.approx(
        [2, 3], abs=0.05
    )
    assert table(result, "left")["denuded_area"] == 0 < table(result, "right")["denuded_area"]


def test_a_simulated_knee_is_denuded_only_with_a_hole():
    whole, holed = (table(cartilage_thickness(knee(0, hole=hole).labels, CARTILAGE, BONE)) for hole in (False, True))
    assert whole["denuded_area"] == 0
    assert holed["denuded_area"] > 30
    assert holed["plate_area"] == pytest.approx(whole["plate_area"], rel=0.01)
    assert holed["thickness_mean"] < whole["thickness_mean"]


@pytest.mark.parametrize("size", [(1, 1, 1), (6, 6, 1), (9, 9, 9)])
def test_tiny_masks_are_measured_or_refused(size):
    data = np.zeros(size, np.uint8)
    data[0, 0, 0] = BONE
    data[size[0] // 2, size[1] // 2, size[2] // 2] = CARTILAGE
    labels = LabelMap(data, Grid(size, np.eye(4)))
    assert 0 < table(cartilage_thickness(labels, CARTILAGE))["thickness_mean"] < 2
    with pytest.raises(InputError):
        cartilage_thickness(labels, CARTILAGE, BONE)


@pytest.mark.parametrize(
    ("cartilage", "bone", "message"),
    [(5, 1, "no cartilage label 5"), (2, 0, "no bone label 0"), (2, 2, "both label 2"), (2, 1, "does not lie on")],
)
def test_bad_labels_are_refused(cartilage, bone, message):
    with pytest.raises(InputError, match=message):
        cartilage_thickness(shell(cap, 2, gap_mm=5)[0], cartilage, bone)
