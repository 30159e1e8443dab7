"""Pieces of the training scans as they might also have been: bent, differently imaged, and worse matched."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sesamoid.geometry import FloatArray, IntArray, affine_of
from sesamoid.geometry.arrange import thick_axes
from sesamoid.geometry.filters import resize
from sesamoid.geometry.rotations import rotation
from sesamoid.geometry.transform import Lookup
from sesamoid.network import Layout, Patch
from sesamoid.refine.evidence import Rehearsal, show

# Sigmas: of a turn in radians, of the logarithms of scale, gamma, gain and shading, and of a bend in voxels.
_TURN, _SCALE, _GAMMA, _GAIN, _SHADING, _BEND = 0.12, 0.1, 0.25, 0.12, 0.1, 0.7
_NOISE = 0.03
_STRAY = 1.0  # the hint is moved by up to this many times fusion's usual error
_ANYWHERE = 0.15  # share of patches that are not centred on a label
_SPOTS = 2000


def _smooth_noise(rng: np.random.Generator, channels: int, nodes: int, shape: tuple[int, ...]) -> FloatArray:
    return resize(rng.normal(0, 1.3, (channels, nodes, nodes, nodes)).astype(np.float32), shape)


def spots_in(rehearsal: Rehearsal) -> IntArray:
    """Return voxels to centre patches on: those known and labelled, or taken for it; small labels get more of them."""
    labels = np.where(rehearsal.truth, rehearsal.truth, rehearsal.evidence.fused.winners) * rehearsal.known
    flat = np.flatnonzero(labels) if labels.any() else np.arange(labels.size)
    present = labels.ravel()[flat]
    weights = np.bincount(present)[present] ** -0.5
    chosen = np.random.default_rng(0).choice(flat, _SPOTS, p=weights / weights.sum())
    return np.stack(np.unravel_index(chosen, labels.shape), axis=1)


@dataclass(frozen=True, eq=False)
class Patches:
    """Draws the same patch for the same seed."""

    rehearsals: Sequence[Rehearsal]
    spots: Sequence[IntArray]
    class_of: IntArray
    spacing_mm: FloatArray
    error_mm: float
    blind: float  # share of patches with no hint
    layout: Layout
    inputs: int

    @property
    def _free(self) -> FloatArray:
        """1 for the axes along which voxels are close enough to interpolate between."""
        return np.array([not thick_axes(self.spacing_mm)[0], 1, 1], np.float32)

    def __call__(self, seed: int) -> Patch:
        rng, shape = np.random.default_rng(seed), self.layout.rows.shape
        n = int(rng.integers(len(self.rehearsals)))
        rehearsal, lookup = self.rehearsals[n], self._place(n, rng)
        covered, truth = lookup.inside(), self.class_of.astype(np.uint8).take(lookup.labels(rehearsal.truth))
        table = self.layout.zeros(self.inputs)
        show(self._reimaged(lookup.values(rehearsal.evidence.scan.volume), rng), covered, self.layout, table)
        if rng.random() >= self.blind:
            stray = _smooth_noise(rng, 3, 3, shape) + rng.normal(0, 1, (3, 1, 1, 1)).astype(np.float32)
            stray *= (_STRAY * rng.random() * self.error_mm / self.spacing_mm)[:, None, None, None]
            rehearsal.evidence.hint(replace(lookup, field=lookup.field + stray), self.class_of, self.layout, table)
        known = covered if rehearsal.all_known else covered & (lookup.labels(rehearsal.known.view(np.uint8)) > 0)
        return Patch(table, truth, known)

    def _place(self, n: int, rng: np.random.Generator) -> Lookup:
        evidence, free, shape = self.rehearsals[n].evidence, self._free, self.layout.rows.shape
        sizes = np.array(evidence.scan.grid.shape)
        steps = evidence.frame(self.spacing_mm) @ rotation(rng.normal(0, _TURN, 3) * (1 if free[0] else [2, 0, 0]))
        steps = steps * np.exp((rng.normal(0, _SCALE) + rng.normal(0, _SCALE / 2, 3)) * free)
        extent = np.linalg.norm(steps * shape, axis=1)
        centre = (
            rng.random(3) * sizes
            if rng.random() < _ANYWHERE
            else rng.choice(self.spots[n]) + rng.normal(0, 0.1, 3) * extent
        )
        half = np.minimum(0.35 * extent, sizes / 2)
        start = np.clip(centre, half, sizes - half) - 0.5 - steps @ (np.array(shape) - 1) / 2
        field = _smooth_noise(rng, 3, 4, shape) * (_BEND * free)[:, None, None, None]
        return Lookup(tuple(sizes), affine_of(steps, np.where(free, start, np.rint(start))), shape, field)

    def _reimaged(self, image: FloatArray, rng: np.random.Generator) -> FloatArray:
        image = np.maximum(image, 1e-3) ** np.exp(rng.normal(0, _GAMMA, (len(image), 1, 1, 1))).astype(np.float32)
        gain = _SHADING * _smooth_noise(rng, 1, 3, image.shape[1:]) + np.float32(rng.normal(0, _GAIN))
        noise = np.float32(max(rng.normal(0, _NOISE), 0)) * rng.standard_normal(image.shape, np.float32)
        return np.asarray(image * np.exp(gain) + noise)
