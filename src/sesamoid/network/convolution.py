"""Convolution and its gradients, on the tables of a layout. Weights are (i, j, k, channel in, channel out)."""

import numpy as np

from sesamoid.compute import kernel, split
from sesamoid.network.layout import Array, Indices, Layout
from sesamoid.network.tile import LANES, ROWS, tile

_BLOCK = 64  # rows worked on together, so that they and one run of weights stay in the first cache


@kernel
def _convolve(
    start: int,
    stop: int,
    x: Array,
    starts: Indices,
    weights: Array,
    bias: Array,
    floor: float,
    filled: Array,
    margin: int,
    out: Array,
) -> None:
    (_, run, width), channels, least = weights.shape, x.shape[1], np.float32(floor)
    for block in range(start, stop):
        low = margin + block * _BLOCK
        high = min(low + _BLOCK, len(out) - margin)
        for n in range(low, high):
            row = out[n]
            for c in range(width):
                row[c] = bias[c]
        for tap in range(len(starts)):
            for lane in range(0, width, LANES):
                for n in range(low, high, ROWS):
                    x_at = ((n + starts[tap]) * channels, channels, 1)
                    tile(x, x_at, weights, (tap * run * width + lane, width), out, (n * width + lane, width), run)
        for n in range(low, high):
            row, keep = out[n], filled[n]
            for c in range(width):
                row[c] = keep * (row[c] if row[c] > least else least)


@kernel
def _correlate(x: Array, starts: Indices, blame: Array, margin: int, out: Array) -> None:
    (_, run, width), channels = out.shape, x.shape[1]
    for n in range(margin, len(blame) - margin, _BLOCK):
        count = min(_BLOCK, len(blame) - margin - n)
        for tap in range(len(starts)):
            for row in range(0, run, ROWS):
                for lane in range(0, width, LANES):
                    x_at = ((n + starts[tap]) * channels + row, 1, channels)
                    tile(
                        x, x_at, blame, (n * width + lane, width), out, ((tap * run + row) * width + lane, width), count
                    )


def convolve(x: Array, layout: Layout, weights: Array, bias: Array, *, rectify: bool = False) -> Array:
    """Return the correlation of `x` with weights of odd sizes, plus a bias; with `rectify`, only where positive."""
    starts, margin = layout.starts(weights.shape), layout.margin
    out = np.empty((len(x), len(bias)), np.float32)
    out[:margin] = out[-margin:] = 0
    runs, floor = np.ascontiguousarray(weights).reshape(len(starts), -1, len(bias)), 0.0 if rectify else -1e30
    split(_convolve, -(-(len(x) - 2 * margin) // _BLOCK), x, starts, runs, bias, floor, layout.filled, margin, out)
    return out


def input_gradient(blame: Array, layout: Layout, weights: Array) -> Array:
    """Return the loss's gradient in a convolution's input, given that in its output."""
    return convolve(blame, layout, weights[::-1, ::-1, ::-1].swapaxes(3, 4), np.zeros(weights.shape[3], np.float32))


def weight_gradient(x: Array, blame: Array, layout: Layout, shape: tuple[int, ...]) -> Array:
    """Return the loss's gradient in a convolution's weights, given that in its output."""
    out, starts = np.zeros(shape, np.float32), layout.starts(shape)
    _correlate(x, starts, blame, layout.margin, out.reshape(len(starts), -1, shape[4]))
    return out
