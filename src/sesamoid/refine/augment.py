"""Other ways that a training scan might have been taken, and that the atlas might have been matched to it."""

import numpy as np

from sesamoid.atlas.scan import Scan
from sesamoid.geometry import FloatArray, IntArray
from sesamoid.geometry.filters import blur, resize
from sesamoid.geometry.transform import Transform, node_grid, resize_field

_GAMMA, _SHADING, _NOISE, _SOFTENING = 0.2, 0.12, 0.03, 0.6
_LABEL_SHIFT = 0.0
_WARP_NODES = (3, 5, 9)


def _smooth_noise(rng: np.random.Generator, channels: int, nodes: int, shape: tuple[int, ...]) -> FloatArray:
    return resize(rng.normal(0, 1.5, (channels, nodes, nodes, nodes)).astype(np.float32), shape, 0.6)


def rescanned(scan: Scan, labels: IntArray, rng: np.random.Generator) -> Scan:
    """Return the scan with other contrast, shading, sharpness and noise."""
    volume = np.maximum(scan.volume, 0) ** np.exp(rng.normal(0, _GAMMA, (len(scan.volume), 1, 1, 1))).astype(np.float32)
    volume *= np.exp(_SHADING * _smooth_noise(rng, 1, 4, scan.grid.shape))
    if _LABEL_SHIFT:
        shifts = rng.normal(0, _LABEL_SHIFT, (len(volume), labels.max() + 1)).astype(np.float32)
        volume *= np.exp(blur(shifts.take(labels, axis=1), 0.7 * scan.grid.spacing_mm.min() / scan.grid.spacing_mm))
    volume = blur(volume, max(rng.normal(0, _SOFTENING), 0) * scan.grid.spacing_mm.min() / scan.grid.spacing_mm)
    return Scan(
        volume + np.float32(max(rng.normal(0, _NOISE), 0)) * rng.standard_normal(volume.shape, np.float32), scan.grid
    )


def mismatched(atlas_to_scan: Transform, error_mm: float, rng: np.random.Generator) -> Transform:
    """Return the transform with smooth errors of about `error_mm` along each axis."""
    nodes = node_grid(atlas_to_scan.grid)
    field = sum(_smooth_noise(rng, 3, count, nodes.shape) for count in _WARP_NODES)
    field *= (error_mm / field.std() / nodes.spacing_mm).astype(np.float32)[:, None, None, None]
    return atlas_to_scan.after(field)
