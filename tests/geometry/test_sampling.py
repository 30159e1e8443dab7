import numpy as np
import pytest
from scipy import ndimage

from sesamoid.geometry import affine_of
from sesamoid.geometry.filters import blur, resize
from sesamoid.geometry.sampling import inside, sample, sample_labels, sample_points
from sesamoid.geometry.transform import Lookup
from sesamoid.geometry.votes import Votes, most_probable, tally

MATRIX = affine_of(0.9 * np.eye(3) + 0.05, [-2, 1, 0.3])
SHAPE = (8, 9, 11)


def positions(field):
    return np.einsum("ab,b...->a...", MATRIX[:3, :3], np.indices(SHAPE) + field) + MATRIX[:3, 3, None, None, None]


def linear(volume, where):
    return np.stack([ndimage.map_coordinates(c.astype(float), where, order=1, mode="nearest") for c in volume])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("source", [(7, 10, 12), (1, 6, 2)])
def test_sampling_agrees_with_scipy(rng, source):
    volume, field = rng.random((2, *source)), rng.normal(size=(3, *SHAPE))
    where = positions(field)
    assert np.allclose(sample(volume, SHAPE, MATRIX, field), linear(volume, where), atol=1e-5)
    assert np.allclose(sample_points(volume, np.moveaxis(where, 0, 3)), linear(volume, where), atol=1e-5)
    within = ((where >= -0.5) & (where <= np.reshape(source, (3, 1, 1, 1)) - 0.5)).all(axis=0)
    assert np.array_equal(inside(source, SHAPE, MATRIX, field), within)


def test_positions_that_are_not_numbers_stay_in_bounds(rng):
    volume = rng.random((1, 4, 4, 4)).astype(np.float32)
    assert np.isin(
        sample_points(volume, np.array([[np.nan] * 3, [np.inf] * 3, [-1e30] * 3])).round(5), volume.round(5)
    ).all()


def test_a_label_wins_by_its_linear_weight(rng):
    values, field = np.array([0, 7, 70_000]), rng.normal(size=(3, *SHAPE))
    labels = rng.choice(values, (7, 10, 12))
    shares = linear(labels == values[:, None, None, None], positions(field))
    clear = np.diff(np.sort(shares, axis=0)[-2:], axis=0)[0] > 1e-4
    assert np.array_equal(sample_labels(labels, SHAPE, MATRIX, field)[clear], values[shares.argmax(axis=0)][clear])


@pytest.mark.parametrize("sigma", [0.8, 2.0, 4.0])
def test_blur_is_gaussian(rng, sigma):
    volume = np.pad(rng.random((20, 20, 20)), 14)
    expected = ndimage.gaussian_filter(volume, sigma)
    assert np.abs(blur(volume[None], sigma)[0] - expected).max() < 0.05 * expected.max()


@pytest.mark.parametrize("shape", [(5, 40, 7), (20, 10, 33)])
def test_resizing_keeps_a_ramp_in_place(shape):
    def ramp(sizes):
        return sum((index + 0.5) / size for index, size in zip(np.indices(sizes), sizes, strict=True))

    assert np.allclose(
        resize(ramp((20, 20, 20))[None], shape)[0, 2:-2, 2:-2, 2:-2], ramp(shape)[2:-2, 2:-2, 2:-2], atol=0.01
    )


def test_votes_agree_with_dense_probabilities(rng):
    ballots, weights = rng.integers(3, size=(6, 7, 10, 12)), rng.random((6, 7, 10, 12))
    dense = np.stack([(weights * (ballots == label)).sum(axis=0) / weights.sum(axis=0) for label in range(3)])
    votes, field = tally(ballots, weights), rng.normal(size=(3, *SHAPE)).astype(np.float32)
    assert np.allclose([votes.share_of(label) for label in range(3)], dense, atol=1e-5)
    lookup = Lookup(dense.shape[1:], MATRIX, SHAPE, field)
    moved, within = votes.through(lookup), lookup.inside()
    assert np.allclose(moved.share_of(1)[within], linear(dense, positions(field))[1][within], atol=1e-5)
    assert not moved.winners[~within].any()


def test_entered_labels_keep_their_order():
    votes, box = Votes.empty((2, 2, 2)), (slice(1, 2),) * 3
    for label, share in enumerate([0.1, 0.4, 0.2, 0.3], 1):
        votes.enter(label, box, np.full((1, 1, 1), share))
    assert votes.labels[:, 1, 1, 1].tolist() == [2, 4, 3]
    assert votes.extents(5, 0.25)[4].tolist() == [[1, 1, 1], [1, 1, 1]]


@pytest.mark.parametrize("highest", [200, 300])
def test_packed_votes_read_as_the_votes_do(highest):
    rng = np.random.default_rng(0)
    shares = np.moveaxis(rng.dirichlet(np.full(3, 0.3), (4, 6, 8)), 3, 0).astype(np.float32)
    votes = most_probable(shares).relabelled(np.array([0, 7, highest]))
    lookup = Lookup((4, 6, 8), np.diag([0.7, 0.9, 0.8, 1]), (4, 6, 8))
    packed, exact = votes.packed().through(lookup), votes.through(lookup)
    for label in (0, 7, highest):
        assert np.abs(packed.share_of(label) - exact.share_of(label)).max() < 0.005
