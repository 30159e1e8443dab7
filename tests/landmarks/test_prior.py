from dataclasses import fields, replace

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from sesamoid import InputError, LimitError
from sesamoid.landmarks import ShapePrior
from sesamoid.landmarks.shapes import side_ratios

MIRROR = np.array([-1, 1, 1])


def population(scans, landmarks=20, noise=1.0, extent=(40, 25, 15)):
    rng = np.random.default_rng(0)
    return rng.normal(size=(landmarks, 3)) * extent + rng.normal(0, noise, (scans, landmarks, 3))


def posed(shapes):
    return shapes @ Rotation.from_quat(np.random.default_rng(1).normal(size=(len(shapes), 4))).as_matrix() + 300


def squared_distances(prior, shapes):
    deviation = side_ratios(*shapes[:, prior.triplets].transpose(2, 0, 1, 3)) - prior.mean
    return np.einsum("sti,tij,stj->st", deviation, np.linalg.inv(prior.covariance), deviation)


def test_side_ratios_of_a_right_triangle():
    assert side_ratios(*np.array([[3.0, 0, 0], [0, 0, 0], [0, 4, 0]])) == pytest.approx([3 / 12, 4 / 12])


def test_one_shape_gives_the_covariance_of_jitter():
    prior = ShapePrior.fit(population(1, noise=0), noise_mm=1.5)
    assert squared_distances(prior, population(200, noise=1.5)).mean() == pytest.approx(2, rel=0.15)


def test_many_shapes_outweigh_the_jitter_whatever_their_poses():
    shapes = population(400, noise=2)
    prior = ShapePrior.fit(posed(shapes[:200]), noise_mm=0.5)
    assert squared_distances(prior, shapes[200:]).mean() == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize(("landmarks", "count"), [(12, 40), (50, 100), (50, 300), (150, 300)])
def test_chosen_triplets_are_distinct_even_and_connected(landmarks, count):
    prior = ShapePrior.fit(population(3, landmarks), triplets=count)
    joined = np.zeros((landmarks, landmarks))
    joined[prior.triplets, np.roll(prior.triplets, 1, axis=1)] = 1
    assert len(np.unique(prior.triplets, axis=0)) == count
    assert np.bincount(prior.triplets.ravel(), minlength=landmarks).min() >= 0.6 * 3 * count / landmarks
    assert connected_components(joined, directed=False)[0] == 1
    assert prior.weight(5) == pytest.approx(5 * landmarks / (3 * count))


def test_chosen_triplets_are_sharper_than_the_rest():
    chosen, every = (ShapePrior.fit(population(5), triplets=count) for count in (100, "all"))
    assert len(every.triplets) == 1140
    assert np.median(np.linalg.det(chosen.covariance)) < 0.7 * np.median(np.linalg.det(every.covariance))


@pytest.mark.parametrize("shape", [np.eye(3), np.zeros((5, 3)), np.outer(np.arange(6), [10, 0, 0])])
def test_degenerate_shapes_still_fit_themselves(shape):
    prior = ShapePrior.fit([shape])
    assert squared_distances(prior, shape[None]).max() < 1e-9
    assert not prior.is_mirrored(shape * MIRROR)


def test_handedness_survives_pose_absence_and_a_stray_point():
    prior = ShapePrior.fit(posed(population(3)))
    for shape in posed(population(10)):
        shape[3] += 150
        for present in (None, np.arange(20) >= 6):
            assert not prior.is_mirrored(shape, present)
            assert prior.is_mirrored(shape * MIRROR, present)


@pytest.mark.parametrize("shapes", [population(4, extent=(40, 25, 0)), population(2) * [[[1, 1, 1]], [MIRROR]]])
def test_flat_shapes_and_shapes_of_both_hands_have_no_handedness(shapes):
    prior = ShapePrior.fit(shapes)
    assert not any(prior.is_mirrored(shape) for shape in (*shapes, *shapes * MIRROR))


def test_fields_are_finite_arrays_and_fitting_repeats():
    first, second = (ShapePrior.fit(population(2)) for _ in range(2))
    for field in fields(first):
        assert np.isfinite(getattr(first, field.name)).all()
        assert np.array_equal(getattr(first, field.name), getattr(second, field.name))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("triplets", [[0, 1, 3]]),
        ("triplets", [[0, 1, -1]]),
        ("triplets", [[0, 1, 0]]),
        ("mean", [[0.3, np.nan]]),
        ("mean", np.zeros((2, 2))),
        ("covariance", [[[1, 2], [2, 1]]]),
        ("covariance", [[[1, 0.5], [0, 1]]]),
        ("spread_mm", np.ones(2)),
        ("spread_mm", np.zeros(3)),
    ],
)
def test_damaged_fields_are_named(name, value):
    with pytest.raises(InputError, match=name):
        replace(ShapePrior.fit(population(1, 3)), **{name: value})


@pytest.mark.parametrize(("name", "value"), [("shapes", np.ones((1, 2, 3))), ("triplets", "some"), ("noise_mm", 0)])
def test_bad_arguments_are_named(name, value):
    with pytest.raises(InputError, match=name):
        ShapePrior.fit(**{"shapes": population(1)} | {name: value})


def test_too_many_triplets_are_refused():
    with pytest.raises(LimitError):
        ShapePrior.fit(population(1, 500), triplets="all")
