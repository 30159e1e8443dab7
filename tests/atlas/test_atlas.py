from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from sesamoid import phantoms
from sesamoid.atlas.build import gather, warp_to_labelled
from sesamoid.atlas.example import Example
from sesamoid.atlas.sides import arrange_sides
from sesamoid.atlas.statistics import Moments
from sesamoid.geometry import Grid, Image, LabelMap, affine_of
from sesamoid.geometry.rotations import MIRROR, angle_between, from_rotvec, nearest_rotation
from sesamoid.geometry.transform import Transform, least_jacobian
from sesamoid.measure.overlap import mean_dice
from sesamoid.model.assess.signs import _USUAL_FAINTNESS


def example(phantom, subject=0, pose=None, labels=None):
    grid = Grid(
        phantom.image.grid.shape, affine_of(np.eye(3) if pose is None else pose, 50) @ phantom.image.grid.affine
    )
    data = phantom.labels.data if labels is None else labels
    return Example.of(Image(phantom.image.data, grid), LabelMap(data, grid), subject=subject)[0]


@pytest.fixture(scope="module")
def calves():
    return [phantoms.calf(seed, coarsen=4, fatty=False) for seed in range(3)]


@pytest.fixture(scope="module")
def population(calves):
    sided = arrange_sides([example(calf, n) for n, calf in enumerate(calves)], 7)
    return gather(sided.examples, sided.poses, 7)


@pytest.mark.parametrize("label", [1, 2])
def test_a_label_whose_surroundings_are_wiped_is_the_faint_one(population, label):
    atlas, one, warp = population.atlas([0]), population.examples[0], population.warps[0]
    wiped = ndimage.binary_dilation(one.labels == label, np.ones((1, 5, 5)))
    volume = np.where(wiped, one.scan.volume[:, wiped].mean(axis=1)[:, None, None, None], one.scan.volume)
    clean, spoiled = (
        atlas.faintness(atlas.standardise(scan, warp), warp, 7) for scan in (one.scan, replace(one.scan, volume=volume))
    )
    assert spoiled.argmax() == label
    assert spoiled[label] > _USUAL_FAINTNESS > clean[1:].max()


def test_poses_and_sides_are_found_from_the_masks(calves):
    turns = [np.eye(3), from_rotvec([2.0, 0.5, -1.0]), from_rotvec([0, 1.5, 1]) @ MIRROR]
    sided = arrange_sides([example(calves[0], n, turn) for n, turn in enumerate(turns)], 7)
    assert sided.may_mirror
    for pose, turn in zip(sided.poses, turns, strict=True):
        assert np.degrees(angle_between(nearest_rotation(pose[:3, :3]), turn)) < 12


def test_two_legs_give_mirrored_copies_with_their_labels_swapped():
    both = phantoms.calf(0, side="both", coarsen=4, fatty=False)
    right = both.image.grid.points_mm()[..., 0] > both.image.grid.centre_mm[0]
    sided = arrange_sides([example(both, labels=both.labels.data + 6 * (right & (both.labels.data > 0)))], 13)
    original, copy = sided.examples
    assert not sided.may_mirror
    assert np.array_equal(copy.labels, np.array([0, *range(7, 13), *range(1, 7)])[original.labels])


def test_the_atlas_aligns_its_members_and_favours_none(population):
    atlas = population.atlas()
    inside = atlas.votes.winners > 0
    assert np.mean(atlas.members.labels[:, inside] == atlas.votes.winners[inside]) > 0.9
    fields = np.array([warp.field for warp in population.warps])
    assert np.abs(fields.mean(axis=0)).mean() < 0.2 * np.abs(fields).mean()
    assert min(least_jacobian(field).min() for field in fields) > 0


def test_a_muscle_turned_to_fat_is_not_squeezed_out(population, monkeypatch):
    atlas, fatty = population.atlas(), example(phantoms.calf(4, coarsen=4, fatty=True))
    start = Transform.affine(atlas.grid, warp_to_labelled(atlas, fatty, 7).linear)

    def dice():
        found = atlas.match(fatty.scan, start).inverse(fatty.scan.grid).onto(atlas.grid).labels(atlas.votes.winners)
        return mean_dice(found, fatty.labels == 1)

    aware = dice()
    monkeypatch.setattr("sesamoid.atlas.disease._UNUSUAL", np.inf)
    assert aware > 0.85 > dice()


def test_a_limb_is_turned_back_about_its_own_axis(population):
    atlas, scan, pose = population.atlas([0]), population.examples[0].scan, population.warps[0].linear
    turned = atlas.rotated(scan, pose @ affine_of(from_rotvec([0, 0, np.radians(9)])))
    assert np.degrees(angle_between(*(nearest_rotation(matrix[:3, :3]) for matrix in (turned, pose)))) < 3


def test_leaving_a_scan_out_takes_it_from_the_mean(population):
    level = population.atlas([0]).levels[-1]
    seen = [population.examples[n].scan.moving.seen(level.grid, population.warps[n]) for n in (1, 2)]
    covered = seen[0][1] & seen[1][1]
    assert np.allclose(level.mean[:, covered], ((seen[0][0] + seen[1][0]) / 2)[:, covered], atol=1e-4)


def test_the_weight_is_that_of_the_true_gaussian_likelihood():
    grid, rng = Grid((6, 6, 6), np.eye(4)), np.random.default_rng(0)
    scans = [Moments.of(grid, rng.normal(1, 3, (2, 6, 6, 6)), np.ones(grid.shape, bool)) for _ in range(300)]
    assert np.allclose(sum(scans[1:], scans[0]).level(1).weight, 1 / (2 * 3**2), rtol=0.15)


def test_one_leg_that_looks_the_same_upside_down_is_still_of_one_side():
    calf = phantoms.calf(0, coarsen=4, fatty=False)
    lower = calf.image.grid.shape[2] // 2
    planes = np.r_[:lower, lower - 1 : -1 : -1]
    grid = Grid((*calf.image.grid.shape[:2], len(planes)), calf.image.grid.affine)
    leg = Example.of(Image(calf.image.data[:, :, planes], grid), LabelMap(calf.labels.data[:, :, planes], grid))[0]
    sided = arrange_sides([leg], 7)
    assert sided.may_mirror
    assert len(sided.examples) == 1
