"""Everything that one match of the atlas says about a scan, on the scan's own voxels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sesamoid.atlas.atlas import Atlas
from sesamoid.atlas.scan import Scan
from sesamoid.geometry import FloatArray, Grid, IntArray
from sesamoid.geometry.filters import blur
from sesamoid.geometry.rotations import nearest_rotation
from sesamoid.geometry.sampling import sample_points
from sesamoid.geometry.transform import Transform
from sesamoid.geometry.votes import Votes
from sesamoid.refine.fusion import fuse

IMAGE_LAYERS = 9
"""For each channel."""


def quantised(values: FloatArray, low: float, high: float) -> IntArray:
    """Return values as bytes, the only thing the trees read."""
    scaled = values - np.float32(low)
    scaled *= np.float32(255.999 / (high - low))
    return np.clip(scaled, 0, 255, out=scaled).astype(np.uint8)


def _image_layers(channel: FloatArray, step: FloatArray) -> list[IntArray]:
    """Return the intensity at four scales, then contrasts between them; `step` is one atlas voxel in the scan's."""
    fine, middle, wide = (blur(channel, sigma * step) for sigma in (0.8, 2.0, 6.0))
    detail, shape = channel - middle, fine - wide
    rough, varied = np.sqrt(blur(np.square(detail), 1.5 * step)), np.sqrt(blur(np.square(shape), 6 * step))
    return [
        *(quantised(scale, -0.1, 1.7) for scale in (channel, fine, middle, wide)),
        quantised(detail / (rough + 0.03), -2.5, 2.5),
        quantised(shape / (varied + 0.03), -3, 3),
        quantised(channel - fine, -0.25, 0.25),
        quantised(fine - middle, -0.35, 0.35),
        quantised(rough, 0, 0.4),
    ]


@dataclass(frozen=True, eq=False)
class Evidence:
    """`layers` holds IMAGE_LAYERS for each channel, then what the atlas expects. `prior` and `fused` are its labels."""

    scan: Scan
    atlas_grid: Grid
    to_atlas: Transform
    layers: IntArray
    prior: Votes
    fused: Votes

    @classmethod
    def gather(cls, atlas: Atlas, scan: Scan, atlas_to_scan: Transform, *, search: bool = True) -> Evidence:
        """Return the evidence for a standardised scan."""
        step_mm, finest = atlas.grid.spacing_mm.min(), atlas.levels[-1]
        smooth = scan.coarsened(step_mm / 1.5)
        fused = fuse(atlas.members, atlas_to_scan.onto(smooth.grid).values(smooth.volume), atlas.grid, search=search)
        to_atlas = atlas_to_scan.inverse(scan.grid)
        lookup = to_atlas.onto(atlas.grid)
        layers = [
            layer for channel in scan.volume for layer in _image_layers(channel[None], step_mm / scan.grid.spacing_mm)
        ]
        expected = lookup.values(finest.mean[: atlas.channels])
        layers += [quantised(expected, -0.1, 1.7), quantised(scan.volume - expected, -1, 1)]
        return cls(
            scan, atlas.grid, to_atlas, np.concatenate(layers), atlas.votes.through(lookup), fused.through(lookup)
        )

    @property
    def step_mm(self) -> float:
        return float(self.atlas_grid.spacing_mm.min())

    @property
    def axes(self) -> FloatArray:
        """The atlas's three axes (axis, 3) as they lie in the scan, in voxels a millimetre."""
        turn = nearest_rotation(np.linalg.inv(self.to_atlas.linear[:3, :3])) @ nearest_rotation(
            self.atlas_grid.affine[:3, :3]
        )
        return np.asarray((self.scan.grid.world_to_index[:3, :3] @ turn).T)

    def in_atlas(self, voxels: FloatArray) -> FloatArray:
        """Return where the scan's voxels (3, n) lie in the atlas, as shares (3, n) of its box."""
        nodes = self.to_atlas.nodes
        scale = np.divide(nodes.shape, self.scan.grid.shape, dtype=np.float32)[:, None]
        places = (voxels + 0.5) * scale - 0.5
        places += sample_points(self.to_atlas.field, places.T)
        matrix = (self.atlas_grid.with_shape((1, 1, 1)).world_to_index @ self.to_atlas.linear @ nodes.affine).astype(
            np.float32
        )
        return np.asarray(np.einsum("ai,in->an", matrix[:3, :3], places) + (matrix[:3, 3:] + 0.5))
