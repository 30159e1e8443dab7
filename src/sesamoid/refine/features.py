"""What the classifier is told when asked whether a voxel near a label's boundary belongs to it.

No feature is a table over labels, so one classifier serves two labels or two hundred, and rare ones learn from the rest.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sesamoid.compute import kernel
from sesamoid.geometry import FloatArray, IntArray
from sesamoid.geometry.filters import blur, blur_at
from sesamoid.geometry.sampling import as_volume
from sesamoid.geometry.votes import Votes
from sesamoid.refine.evidence import IMAGE_LAYERS, Evidence, quantised

_BAND_EDGE = 0.03  # the band ends where the blurred probability is this near its least or greatest
_SURE = 0.02
_TONE_STRIDE = 7
_BAND_REACH = 2.5  # sigmas
_RAW, _FINE, _MIDDLE, _WIDE, _DETAIL, _SHAPE = range(6)
_PROFILE = ((_RAW, 1.0), (_RAW, 2.0), (_FINE, 3.5), (_SHAPE, 1.5), (_MIDDLE, 6.0))  # layer, and steps along the normal
_CONTEXT = ((_RAW, 1.0), (_FINE, 2.5), (_MIDDLE, 6.0))  # layer, and steps along each of the atlas's axes


@kernel
def _probe(volume: IntArray, voxels: FloatArray, normals: FloatArray, probes: FloatArray, out: IntArray) -> None:
    """Read, for each probe (layer, offset along i, j, k, distance along the normal), the nearest voxel of a layer."""
    flat, cells = volume.reshape(len(volume), -1), np.empty(voxels.shape[1], np.uint32)
    for row in range(len(probes)):
        for n in range(len(cells)):
            cells[n] = 0
        for axis in range(3):
            size, shift, along = volume.shape[axis + 1], probes[row, axis + 1] + np.float32(0.5), probes[row, 4]
            end, places, ways = np.float32(size - 1), voxels[axis], normals[axis]
            for n in range(len(cells)):
                place = min(max(np.int32(min(places[n] + shift + along * ways[n], end)), 0), size - 1)
                cells[n] = cells[n] * np.uint32(size) + np.uint32(place)
        layer, values = flat[int(probes[row, 0])], out[row]
        for n in range(len(cells)):
            values[n] = layer[cells[n]]


def _read(volume: IntArray, voxels: FloatArray, normals: FloatArray, probes: list[tuple[float, ...]]) -> IntArray:
    out = np.empty((len(probes), voxels.shape[1]), np.uint8)
    _probe(volume, voxels, normals, np.array(probes, np.float32), out)
    return out


@dataclass(frozen=True, eq=False)
class Opinion:
    """The current label probabilities of a scan, to be reconsidered within about `band_mm` of each boundary."""

    evidence: Evidence
    votes: Votes
    band_mm: float
    boxes: dict[int, tuple[slice, ...]]  # for each label with any weight, what holds its band
    tones: FloatArray  # (channel, label): each label's mean intensity in this scan
    ranks: IntArray  # a byte for each label
    layers: IntArray  # the likeliest label's rank, and how much is labelled at all, here and round about

    @classmethod
    def of(cls, evidence: Evidence, votes: Votes, count: int, band_mm: float) -> Opinion:
        grid = evidence.scan.grid
        margin = np.ceil(_BAND_REACH * band_mm / grid.spacing_mm).astype(int)
        boxes = {
            label: tuple(map(slice, np.maximum(low - margin, 0), np.minimum(high + margin + 1, grid.shape)))
            for label, (low, high) in enumerate(votes.extents(count, _SURE))
            if (low <= high).all()
        }
        some = slice(None, None, _TONE_STRIDE)
        labels, weights = votes.winners.ravel()[some].astype(np.intp), votes.shares[0].ravel()[some] ** 2
        sums = [np.bincount(labels, weights * channel.ravel()[some], count) for channel in evidence.scan.volume]
        tones = as_volume(sums / (np.bincount(labels, weights, count) + 1e-6))
        ranks = (np.arange(count) * 255 // (count - 1)).astype(np.uint8)
        labelled = 1 - votes.share_of(0)[None]
        amounts = [quantised(amount, 0, 1) for amount in (labelled, blur(labelled, 2 * band_mm / grid.spacing_mm))]
        return cls(
            evidence, votes, band_mm, boxes, tones, ranks, np.concatenate([ranks.take(votes.labels[:1]), *amounts])
        )


@dataclass(frozen=True, eq=False)
class Band:
    """One label's probability in its box, blurred a little and by the band's width, and the flat indices in doubt."""

    opinion: Opinion
    label: int
    share: FloatArray
    near: FloatArray
    far: FloatArray
    doubtful: IntArray

    @classmethod
    def of(cls, opinion: Opinion, label: int) -> Band:
        spacing = opinion.evidence.scan.grid.spacing_mm
        share = opinion.votes.share_of(label, opinion.boxes[label])
        near, far = (
            blur(share[None], sigma / spacing)[0] for sigma in (0.8 * opinion.evidence.step_mm, opinion.band_mm)
        )
        doubtful = ((far > _BAND_EDGE * far.max()) | (share > _SURE)) & ((far < 1 - _BAND_EDGE) | (share < 1 - _SURE))
        return cls(opinion, label, share, near, far, np.flatnonzero(doubtful))

    @property
    def box(self) -> tuple[slice, ...]:
        return self.opinion.boxes[self.label]

    def voxels(self, chosen: IntArray) -> IntArray:
        """Return the scan's voxels (3, n) at flat indices of the box."""
        return np.stack(np.unravel_index(chosen, self.share.shape)) + np.array([[part.start] for part in self.box])

    def table(self, chosen: IntArray) -> IntArray:
        """Return the features (feature, n) of the voxels at flat indices of the box."""
        voxels = self.voxels(chosen)
        flat = np.ravel_multi_index(tuple(voxels), self.opinion.evidence.scan.grid.shape)
        places = as_volume(voxels)
        local = places - np.array([[part.start] for part in self.box], np.float32)
        normals, shape_rows = self._shape(chosen, local)
        rows = [*shape_rows, *self._around(places, normals), *self._rivalry(flat), *self._tones(chosen, flat, local)]
        return np.vstack([*rows, *self._position(places)])

    def _offsets(self, layer: int, distance_mm: float) -> list[tuple[float, ...]]:
        """Return probes both ways along each of the atlas's axes, reaching at least the next slice."""
        axes = self.opinion.evidence.axes
        steps = axes * np.maximum(distance_mm, 0.9 / np.abs(axes).max(axis=1))[:, None]
        return [(layer, *(sign * step), 0) for step in steps for sign in (1, -1)]

    def _shape(self, chosen: IntArray, local: FloatArray) -> tuple[FloatArray, list[IntArray]]:
        """Return the inward normal, in voxels a millimetre, and what the label's probability does nearby."""
        evidence, band_mm = self.opinion.evidence, self.opinion.band_mm
        spacing = as_volume(evidence.scan.grid.spacing_mm)[:, None]
        far, strides = self.far.ravel(), np.array(self.far.strides) // self.far.itemsize
        slope = np.stack([
            far.take(chosen + stride * (place < size - 1)) - far.take(chosen - stride * (place > 0))
            for stride, place, size in zip(strides, local, self.far.shape, strict=True)
        ]) / spacing  # fmt: skip
        slope *= (spacing.min() / spacing) ** 2  # across thick slices a boundary is not resolved, so look within them
        length = np.sqrt(np.square(slope).sum(axis=0)) + np.float32(1e-9)
        normals = slope / (length * spacing)
        layers = quantised(np.stack([self.share, self.near, np.sqrt(np.maximum(self.far, 0))]), 0, 1)
        probes = (
            [(layer, 0, 0, 0, 0) for layer in range(3)]
            + self._offsets(1, 1.5 * evidence.step_mm)
            + self._offsets(2, 2 * band_mm)
        )
        probes += [
            (1, 0, 0, 0, sign * reach) for reach in (evidence.step_mm, 1.5 * band_mm, 3 * band_mm) for sign in (1, -1)
        ]
        facing = np.einsum("ai,in->an", as_volume(evidence.axes) * spacing.T, slope) / length
        near, far = self.near.take(chosen), self.far.take(chosen)
        rows = [quantised(facing, -1, 1), quantised(length * band_mm, 0, 1), quantised(near - far, -0.6, 0.6)]
        return normals, [_read(layers, local, normals, probes), *rows]

    def _around(self, places: FloatArray, normals: FloatArray) -> list[IntArray]:
        """Return the image at each voxel, along its normal and along the atlas's axes, and the labels there."""
        evidence, band_mm = self.opinion.evidence, self.opinion.band_mm
        step_mm, firsts = evidence.step_mm, range(0, len(evidence.scan.volume) * IMAGE_LAYERS, IMAGE_LAYERS)
        here = _read(evidence.layers, places, normals, [(layer, 0, 0, 0, 0) for layer in range(len(evidence.layers))])
        rows = [here]
        for first in firsts:
            probes = [(first + layer, 0, 0, 0, sign * steps * step_mm) for layer, steps in _PROFILE for sign in (1, -1)]
            probes += [probe for layer, steps in _CONTEXT for probe in self._offsets(first + layer, steps * step_mm)]
            seen = _read(evidence.layers, places, normals, probes)
            edges = seen[0 : 2 * len(_PROFILE) : 2].astype(np.int16) - seen[1 : 2 * len(_PROFILE) : 2]
            rows += [seen, np.clip(edges + 128, 0, 255).astype(np.uint8)]
        probes = [
            (layer, 0, 0, 0, reach * band_mm)
            for layer, reach in ((0, 1.5), (0, -1.5), (0, -3), (1, 0), (1, -1.5), (2, 0))
        ]
        return [*rows, _read(self.opinion.layers, places, normals, probes)]

    def _rivalry(self, flat: IntArray) -> list[IntArray]:
        """Return the label's share before any classifier, and which other label claims the voxel and how strongly."""
        opinion, rows = self.opinion, []
        for votes in (opinion.evidence.prior, opinion.evidence.fused):
            labels, shares = votes.at(flat)
            rows.append(quantised((shares * (labels == self.label)).sum(axis=0), 0, 1))
        rival, share = opinion.votes.rival_at(flat, self.label)
        return [*rows, quantised(share, 0, 1), opinion.ranks.take(rival), np.full(len(flat), opinion.ranks[self.label])]

    def _tones(self, chosen: IntArray, flat: IntArray, local: FloatArray) -> list[IntArray]:
        """Return how the voxel's intensity compares with the label's and its surroundings', nearby and overall."""
        opinion, scan = self.opinion, self.opinion.evidence.scan
        sigma = (opinion.band_mm + 2 * opinion.evidence.step_mm) / scan.grid.spacing_mm
        inside, volume = np.square(self.share), scan.volume[:, *self.box]
        outside = np.square(1 - self.share)
        rival, _ = opinion.votes.rival_at(flat, self.label)
        own, other = opinion.tones[:, self.label, None], opinion.tones[:, rival]
        sums = blur_at(np.concatenate([[inside, outside], inside * volume, outside * volume]), sigma, local.T)
        within = (sums[2 : 2 + len(volume)] + 1e-3 * own) / (sums[0] + 1e-3)
        without = (sums[2 + len(volume) :] + 1e-3 * other) / (sums[1] + 1e-3)
        value = scan.volume.reshape(len(volume), -1).take(flat, axis=1)
        between = (value - without) * (within - without) / (np.square(within - without) + 0.003)
        gaps = np.concatenate(
            [value - within, value - without, within - without, value - own, value - other, np.abs(value - own)]
        )
        return [quantised(gaps, -0.8, 0.8), quantised(between, -0.7, 1.7), quantised(within, -0.1, 1.7)]

    def _position(self, places: FloatArray) -> list[IntArray]:
        evidence = self.opinion.evidence
        return [quantised(evidence.in_atlas(places), 0, 1)]
