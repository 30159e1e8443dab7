import numpy as np

from sesamoid.geometry.votes import Votes, most_probable
from sesamoid.refine.classes import pair_labels, split_classes
from sesamoid.refine.islands import count_pieces, without_islands


def row(text):
    return np.array([int(character) for character in text], np.uint16).reshape(1, 1, -1)


def test_a_label_keeps_as_many_pieces_as_in_training():
    pieces = np.maximum(count_pieces(row("0110220220"), 3), 1)
    assert pieces.tolist() == [1, 1, 2]
    kept = without_islands(Votes.certain(row("10111022020222")), pieces, row("0" * 14), np.ones(3))
    assert np.array_equal(kept.winners, row("00111022000222"))
    assert np.allclose(kept.shares.sum(axis=0), 1)


def test_the_prior_says_which_piece_is_the_island():
    kept = without_islands(Votes.certain(row("1111011010")), np.array([1, 1]), row("0000011110"), np.ones(3))
    assert np.array_equal(kept.winners, row("0000011010"))


def test_a_neighbour_that_hangs_by_a_neck_is_an_island_but_a_broad_outgrowth_is_not():
    prior = np.zeros((9, 9, 24), np.uint16)
    prior[1:8, 1:8, 1:10] = 1
    joined, grown = prior.copy(), prior.copy()
    joined[1:8, 1:8, 13:22] = joined[4, 4, 10:13] = grown[1:8, 2:8, 10:22] = 1

    def kept(labels, prior):
        return without_islands(Votes.certain(labels), np.array([1, 1]), prior, np.ones(3)).winners

    assert np.array_equal(kept(joined, prior)[..., :10], prior[..., :10])
    assert not kept(joined, prior)[..., 13:].any()
    assert np.array_equal(kept(grown, prior), grown)
    assert np.array_equal(kept(joined, 0 * prior), joined)


def test_mirrored_labels_share_a_class_and_the_prior_parts_them():
    class_of = pair_labels(np.array([0, 2, 1]), 3)
    assert class_of.tolist() == [0, 1, 1]
    found = split_classes(
        Votes.certain(row("0111000001110")), Votes.certain(row("0010000000200")), class_of, np.ones(3)
    )
    assert np.array_equal(found.winners, row("0111000002220"))


def test_the_most_probable_labels_are_those_that_sorting_gives():
    probabilities = np.moveaxis(np.random.default_rng(0).dirichlet(np.ones(7), (2, 3, 4)), 3, 0)
    votes, best = most_probable(probabilities), np.sort(probabilities, axis=0)[:3:-1]
    assert np.array_equal(votes.labels, np.argsort(-probabilities, axis=0)[:3])
    assert np.allclose(votes.shares, best / best.sum(axis=0))
