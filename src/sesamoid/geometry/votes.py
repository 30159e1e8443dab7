"""Label probabilities that take the same memory for two labels as for two hundred."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sesamoid.compute import inline, kernel, split
from sesamoid.geometry.sampling import as_volume, find_cells, locate_row
from sesamoid.geometry.transform import Lookup
from sesamoid.geometry.types import FloatArray, IntArray

PLACES = 3
"""Labels kept for each voxel. More than three rarely meet."""
_CERTAIN = 0.998  # most voxels lie deep in one label, and need no interpolating
_PARTS = 255  # of a packed share


@dataclass(frozen=True, eq=False)
class Votes:
    """Each voxel's likeliest label indices (uint16), best first, and their shares: both (PLACES, i, j, k)."""

    labels: IntArray
    shares: FloatArray

    def __post_init__(self) -> None:
        if self.labels.shape != self.shares.shape or self.labels.ndim != 4 or len(self.labels) != PLACES:
            raise ValueError("votes need labels and shares of one shape")

    @classmethod
    def empty(cls, shape: tuple[int, ...]) -> Votes:
        return cls(np.zeros((PLACES, *shape), np.uint16), np.zeros((PLACES, *shape), np.float32))

    @classmethod
    def certain(cls, labels: IntArray) -> Votes:
        votes = cls.empty(labels.shape)
        votes.labels[0], votes.shares[0] = labels, 1
        return votes

    @classmethod
    def stack(cls, slabs: list[Votes]) -> Votes:
        """Return votes joined along i."""
        return cls(np.concatenate([s.labels for s in slabs], axis=1), np.concatenate([s.shares for s in slabs], axis=1))

    @property
    def winners(self) -> IntArray:
        return self.labels[0]

    def crop(self, box: tuple[slice, ...]) -> Votes:
        return Votes(np.ascontiguousarray(self.labels[:, *box]), np.ascontiguousarray(self.shares[:, *box]))

    def relabelled(self, new_index: IntArray) -> Votes:
        return Votes(new_index.astype(np.uint16).take(self.labels), self.shares)

    def mixed(self, codes: FloatArray) -> FloatArray:
        """Return each voxel's expectation (channel, i, j, k) of its label's `codes` (channel, label)."""
        return np.asarray((codes.take(self.labels, axis=1) * self.shares).sum(axis=1))

    def share_of(self, label: int, box: tuple[slice, ...] = ()) -> FloatArray:
        """Return one label's probability, within `box`."""
        share = self.shares[0][box] * (self.labels[0][box] == label)
        for labels, shares in zip(self.labels[1:], self.shares[1:], strict=True):
            share += shares[box] * (labels[box] == label)
        return share

    def extents(self, count: int, least: float) -> IntArray:
        """Return the lowest and highest voxel (label, 2, 3) where each label's share is above `least`."""
        extents = np.tile([[np.iinfo(np.int32).max], [-1]], (count, 1, 3))
        _extend(self.labels, self.shares, least, extents)
        return extents

    def enter(self, label: int, box: tuple[slice, ...], shares: FloatArray) -> None:
        """Give a label shares in a box where it has none yet, dropping whichever label is then last."""
        _enter(self.labels, self.shares, int(label), tuple(int(part.start) for part in box), as_volume(shares))

    def through(self, lookup: Lookup) -> Votes:
        """Return the probabilities, interpolated linearly, on a lookup's fixed grid; background beyond this one's."""
        return _through(self.labels, self.shares, _CERTAIN, lookup)

    def packed(self) -> PackedVotes:
        labels = self.labels.astype(np.min_scalar_type(self.labels.max()))
        return PackedVotes(labels, (self.shares * np.float32(_PARTS) + np.float32(0.5)).astype(np.uint8))


@dataclass(frozen=True, eq=False)
class PackedVotes:
    """Votes in a third of the memory, for keeping many: each share is a byte, and so is each label if it fits."""

    labels: IntArray
    parts: IntArray

    def through(self, lookup: Lookup) -> Votes:
        """Return what `Votes.through` would."""
        return _through(self.labels, self.parts, _PARTS, lookup)


def _through(labels: IntArray, shares: FloatArray | IntArray, certain: float, lookup: Lookup) -> Votes:
    out = Votes.empty(lookup.shape)
    arrays = labels, shares, np.float64(certain), as_volume(lookup.matrix), as_volume(lookup.field)
    split(_interpolate, out.labels.shape[1], *arrays, out.labels, out.shares, work=out.labels.size)
    np.multiply(out.labels, lookup.inside(), out=out.labels)
    return out


@inline
def _add(labels: IntArray, sums: FloatArray, count: int, label: int, weight: float) -> int:
    """Add a vote to a list that holds `count` labels and has room for another, and return its new length.

    With more branches, Numba would count references to the arrays at every vote.
    """
    labels[count], sums[count], place = label, 0, 0
    for n in range(count, -1, -1):
        place = n if labels[n] == label else place
    sums[place] += weight
    return count + (place == count)


@inline
def _keep_best(labels: IntArray, sums: FloatArray, count: int, at: int, out: IntArray, shares: FloatArray) -> None:
    total = np.float32(1e-30)
    for n in range(count):
        total += sums[n]
    for place in range(min(count, PLACES)):
        best = 0
        for n in range(1, count):
            if sums[n] > sums[best]:
                best = n
        out[place, at], shares[place, at] = labels[best], sums[best] / total
        sums[best] = -1


@kernel
def _tally(start: int, stop: int, ballots: IntArray, weights: FloatArray, out: IntArray, shares: FloatArray) -> None:
    labels, sums = np.empty(len(ballots), np.uint16), np.empty(len(ballots), np.float32)
    for at in range(start, stop):
        first, unanimous, count = ballots[0, at], weights[0, at] > 0, 0
        for voter in range(1, len(ballots)):
            unanimous &= ballots[voter, at] == first
        if unanimous:
            out[0, at], shares[0, at] = first, 1
            continue
        for voter in range(len(ballots)):
            count = _add(labels, sums, count, ballots[voter, at], weights[voter, at])
        _keep_best(labels, sums, count, at, out, shares)


def tally(ballots: IntArray, weights: FloatArray) -> Votes:
    """Return the result of a weighted vote among label maps (voter, i, j, k)."""
    out, count = Votes.empty(ballots.shape[1:]), len(ballots)
    flat = np.ascontiguousarray(ballots, np.uint16).reshape(count, -1), as_volume(weights).reshape(count, -1)
    split(
        _tally,
        ballots[0].size,
        *flat,
        out.labels.reshape(PLACES, -1),
        out.shares.reshape(PLACES, -1),
        work=ballots.size,
    )
    return out


@kernel
def _rank(table: FloatArray, out: IntArray, shares: FloatArray) -> None:
    """Keep each voxel's best of `table` (voxel, label), in order, in `out` and `shares` (place, voxel)."""
    for at in range(len(table)):
        for label in range(table.shape[1]):
            share, place = table[at, label], PLACES
            while place and share > shares[place - 1, at]:
                place -= 1
                if place + 1 < PLACES:
                    out[place + 1, at], shares[place + 1, at] = out[place, at], shares[place, at]
            if place < PLACES:
                out[place, at], shares[place, at] = label, share


def most_probable(probabilities: FloatArray) -> Votes:
    """Return the votes of probabilities (label, i, j, k). It is quickest with the labels last in memory."""
    out, table = Votes.empty(probabilities.shape[1:]), as_volume(np.moveaxis(probabilities, 0, 3))
    _rank(table.reshape(-1, len(probabilities)), out.labels.reshape(PLACES, -1), out.shares.reshape(PLACES, -1))
    np.divide(out.shares, out.shares.sum(axis=0), out=out.shares)
    return out


def average(opinions: list[Votes], weights: Sequence[float] | None = None) -> Votes:
    """Return the mean of several sets of probabilities on one grid, equally weighted by default."""
    if len(opinions) == 1:
        return opinions[0]
    pairs = zip(opinions, weights or [1] * len(opinions), strict=True)
    shares = [opinion.shares * np.float32(weight) for opinion, weight in pairs]
    return tally(np.concatenate([opinion.labels for opinion in opinions]), np.concatenate(shares))


@kernel
def _interpolate(
    start: int,
    stop: int,
    source: IntArray,
    source_shares: FloatArray,
    certain: float,
    matrix: FloatArray,
    field: FloatArray,
    target: IntArray,
    target_shares: FloatArray,
) -> None:
    ballots, weights = source.reshape(PLACES, -1), source_shares.reshape(PLACES, -1)
    out, shares = target.reshape(PLACES, -1), target_shares.reshape(PLACES, -1)
    _, _, size_j, size_k = target.shape
    at, cells = np.empty((3, size_k), np.float32), np.empty(size_k, np.int64)
    labels, sums = np.empty(8 * PLACES, np.uint16), np.empty(8 * PLACES, np.float32)
    one = np.float32(1)
    for i in range(start, stop):
        for j in range(size_j):
            locate_row(matrix, field, i, j, at)
            di, dj, dk = find_cells(at, source.shape[1:], cells)
            for k in range(size_k):
                x, y, z, count = at[0, k], at[1, k], at[2, k], 0
                first, here, mixed = ballots[0, np.uint64(cells[k])], (i * size_j + j) * size_k + k, False
                for corner in range(8):
                    cell = np.uint64(cells[k] + di * (corner >> 2) + dj * (corner >> 1 & 1) + dk * (corner & 1))
                    mixed |= (ballots[0, cell] != first) | (weights[0, cell] < certain)
                if not mixed:
                    out[0, here], shares[0, here] = first, one
                    continue
                for corner in range(8):
                    cell = np.uint64(cells[k] + di * (corner >> 2) + dj * (corner >> 1 & 1) + dk * (corner & 1))
                    near = (
                        (x if corner & 4 else one - x) * (y if corner & 2 else one - y) * (z if corner & 1 else one - z)
                    )
                    for place in range(PLACES):
                        if weights[place, cell] == 0:
                            break
                        count = _add(labels, sums, count, ballots[place, cell], near * weights[place, cell])
                _keep_best(labels, sums, count, here, out, shares)


@kernel
def _extend(labels: IntArray, shares: FloatArray, least: float, extents: IntArray) -> None:
    for place in range(PLACES):
        for i in range(labels.shape[1]):
            for j in range(labels.shape[2]):
                for k in range(labels.shape[3]):
                    label = labels[place, i, j, k]
                    if label and shares[place, i, j, k] > least:
                        for axis, index in enumerate((i, j, k)):
                            extents[label, 0, axis] = min(extents[label, 0, axis], index)
                            extents[label, 1, axis] = max(extents[label, 1, axis], index)


@kernel
def _enter(labels: IntArray, shares: FloatArray, label: int, corner: tuple[int, ...], values: FloatArray) -> None:
    for a in range(values.shape[0]):
        for b in range(values.shape[1]):
            for c in range(values.shape[2]):
                i, j, k, place = corner[0] + a, corner[1] + b, corner[2] + c, PLACES
                while place and values[a, b, c] > shares[place - 1, i, j, k]:
                    place -= 1
                    if place + 1 < PLACES:
                        labels[place + 1, i, j, k] = labels[place, i, j, k]
                        shares[place + 1, i, j, k] = shares[place, i, j, k]
                if place < PLACES:
                    labels[place, i, j, k], shares[place, i, j, k] = label, values[a, b, c]
