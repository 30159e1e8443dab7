"""Removing pieces of a label that neither the atlas nor any training scan accounts for."""

import numpy as np

from sesamoid.geometry import BoolArray, FloatArray, IntArray
from sesamoid.geometry.votes import Votes

_LEAST_SHARE = 0.05  # of a label: a smaller piece of a training label is a slip of the brush
_NECK = 0.5  # of a label's greatest depth: where it is thinner than this, two lobes only touch
_STRAY, _HELD = 0.05, 0.5  # shares of a lobe within the prior: it is no part of the structure, or it surely is
_LEAST_STRAY_SHARE = 0.2  # of a label: with less of it outside the prior, no lobe is looked for


def _pieces(mask: BoolArray) -> tuple[IntArray, IntArray]:
    """Return each voxel's piece, numbered from 1, and the sizes of the pieces with 0 for the background."""
    from scipy import ndimage

    pieces, count = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[mask], minlength=count + 1)
    return pieces, sizes


def _boxes(labels: IntArray) -> list[tuple[int, tuple[slice, ...]]]:
    from scipy import ndimage

    return [(label, box) for label, box in enumerate(ndimage.find_objects(labels), 1) if box]


def count_pieces(labels: IntArray, count: int) -> IntArray:
    """Return in how many pieces each of `count` label indices lies."""
    counts = np.zeros(count, np.int64)
    for label, box in _boxes(labels):
        sizes = _pieces(labels[box] == label)[1]
        counts[label] = np.count_nonzero(sizes > _LEAST_SHARE * sizes.sum())
    return counts


def _stray_lobes(mask: BoolArray, prior: BoolArray, spacing_mm: FloatArray, most: int) -> BoolArray:
    """Return the lobes of a mask that lie outside the prior and hang by a neck from the `most` that lie within it."""
    from scipy import ndimage

    none = np.zeros_like(mask)
    if np.count_nonzero(mask & ~prior) < _LEAST_STRAY_SHARE * np.count_nonzero(mask):
        return none
    depths_mm = ndimage.distance_transform_edt(np.pad(mask, 1), spacing_mm)[1:-1, 1:-1, 1:-1]
    cores, sizes = _pieces(depths_mm > _NECK * depths_mm.max())
    if len(sizes) <= most + 1:
        return none
    nearest = ndimage.distance_transform_edt(cores == 0, spacing_mm, return_distances=False, return_indices=True)
    lobes = cores[*nearest]
    support = np.bincount(lobes[mask], prior[mask]) / np.maximum(np.bincount(lobes[mask]), 1)
    return mask & (support < _STRAY)[lobes] if np.count_nonzero(support > _HELD) >= most else none


def _islands(mask: BoolArray, prior: BoolArray, most: int) -> BoolArray:
    pieces, sizes = _pieces(mask)
    support = np.bincount(pieces[prior & mask], minlength=len(sizes))
    kept = 2 * support > sizes
    kept[np.lexsort((sizes, support))[::-1][:most]] = kept[0] = True
    return np.asarray(~kept[pieces])


def without_islands(votes: Votes, most_pieces: IntArray, prior: IntArray, spacing_mm: FloatArray) -> Votes:
    """Return the votes with each label kept only in `most_pieces` pieces, and any that lie mostly within the `prior`.

    The pieces that overlap the prior most come first, then the largest. A look-alike neighbour that a few voxels join
    to the structure counts as a piece.
    """
    labels, shares = votes.labels.copy(), votes.shares.copy()
    for label, box in _boxes(votes.winners):
        mask, expected = votes.winners[box] == label, prior[box] == label
        dropped = _islands(mask, expected, most_pieces[label])
        dropped |= _stray_lobes(mask & ~dropped, expected, spacing_mm, most_pieces[label])
        own_labels, own_shares = labels[:, *box], shares[:, *box]
        own_labels[0][dropped] = own_labels[1][dropped]  # the runner-up takes the island's share too
        own_shares[0][dropped] += own_shares[1][dropped]
        own_shares[1][dropped] = 0
    return Votes(labels, shares)
