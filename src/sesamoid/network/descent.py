"""Gradient descent along orthogonalised momentum (Muon, Jordan et al. 2024), which needs few steps."""

import numpy as np

from sesamoid.compute import kernel
from sesamoid.network.layout import Array
from sesamoid.network.tile import LANES, ROWS, tile

_RATE, _PLAIN_RATE, _DECAY = 0.02, 0.005, 0.06
_MOMENTUM, _MEMORY = 0.9, 0.99
_QUINTIC = (3.4445, -4.7750, 2.0315)  # five rounds of it bring every singular value near 1


@kernel
def _product(a: Array, row_stride: int, stride: int, b: Array, rows: int) -> Array:
    """Return a matrix of `rows` rows, read from `a` with the given strides, times `b`."""
    count, width = b.shape
    out = np.zeros((rows, width), np.float32)
    for low in range(0, count, 128):
        for row in range(0, rows, ROWS):
            for lane in range(0, width, LANES):
                a_at = (row * row_stride + low * stride, row_stride, stride)
                tile(a, a_at, b, (low * width + lane, width), out, (row * width + lane, width), min(128, count - low))
    return out


def orthogonal(weights: Array) -> Array:
    """Return the nearest matrix (taps and inputs, outputs) with all singular values near 1, by Newton-Schulz."""
    width = weights.shape[-1]
    x = weights.reshape(-1, width) / (np.sqrt(np.square(weights).sum()) + np.float32(1e-20))
    for _ in range(5):
        gram = _product(x, 1, width, x, width)
        mixing = _QUINTIC[1] * gram + _QUINTIC[2] * _product(gram, width, 1, gram, width)
        mixing.ravel()[:: width + 1] += _QUINTIC[0]
        x = _product(x, width, 1, mixing, len(x))
    return x.reshape(weights.shape)


class Descent:
    """Momentum for one array, which it changes in place: orthogonally for a hidden layer's weights, else as in Adam."""

    def __init__(self, values: Array, *, hidden: bool) -> None:
        self.values, self.hidden = values, hidden
        self.momentum, self.energy, self.steps = np.zeros_like(values), np.zeros_like(values), 0

    def step(self, gradient: Array, pace: float) -> None:
        self.steps += 1
        self.momentum += (1 - _MOMENTUM) * (gradient - self.momentum)
        if self.hidden:
            self.values *= 1 - pace * _RATE * _DECAY
            self.values -= pace * _RATE * orthogonal(gradient + _MOMENTUM * (self.momentum - gradient))
        else:
            self.energy += (1 - _MEMORY) * (np.square(gradient) - self.energy)
            self.values -= (
                pace * _PLAIN_RATE * self.momentum / (np.sqrt(self.energy / (1 - _MEMORY**self.steps)) + 1e-12)
            )
