"""A residual U-Net (Ronneberger et al. 2015), with its gradient."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sesamoid.compute import split
from sesamoid.network.convolution import convolve, input_gradient, weight_gradient
from sesamoid.network.layout import Array, Folding, Layout
from sesamoid.network.tile import LANES, ROWS

CLASSES = LANES
"""Scores that the network gives each voxel."""
_WIDTHS = (16, 32, 48, 64)
_DEEPEST_STRIDE = 64  # voxels of the input in one of the coarsest level

Backward = Callable[[Array], Array]
"""Takes the loss's gradient in a step's output, notes that in its weights, and returns that in its input."""
Gradients = dict[int, tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Layer:
    weights: NDArray[np.float32]
    bias: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Plan:
    """How an input of one shape is laid out at every level."""

    layout: Layout
    foldings: tuple[Folding, ...]


def _shapes(inputs: int, flat_levels: int) -> Iterator[tuple[int, ...]]:
    """Yield the shape of each layer's weights, in the order that they are used."""
    strides = _strides(flat_levels)
    taps = [(1 if level < flat_levels else 3, 3, 3) for level in range(len(strides) + 1)]
    yield (*taps[0], inputs, _WIDTHS[0])
    for level, stride in enumerate(strides):
        yield (1, 1, 1, int(np.prod(stride)) * _WIDTHS[level], _WIDTHS[level + 1])
        yield (*taps[level + 1], _WIDTHS[level + 1], _WIDTHS[level + 1])
    for level in range(len(strides), -1, -1):
        yield (*taps[level], _WIDTHS[level], _WIDTHS[level])
        yield (1, 1, 1, _WIDTHS[level], int(np.prod(strides[level - 1])) * _WIDTHS[level - 1] if level else CLASSES)


def _strides(flat_levels: int) -> list[tuple[int, ...]]:
    strides: list[tuple[int, ...]] = []
    while np.prod(strides) < _DEEPEST_STRIDE:
        strides.append((1 if flat_levels else 2, 2, 2))
    return strides


@dataclass(frozen=True, eq=False)
class UNet:
    """For thick slices, stacked along i, the first `flat_levels` look within a slice only, and none merges slices."""

    flat_levels: int
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        found = [(layer.weights.shape, layer.bias.shape) for layer in self.layers]
        if found != [(shape, shape[4:]) for shape in _shapes(self.inputs, self.flat_levels)] or self.inputs % ROWS:
            raise ValueError("a network's layers do not fit each other")

    @classmethod
    def random(cls, inputs: int, flat_levels: int, rng: np.random.Generator) -> UNet:
        """Return an untrained network for at least `inputs` channels."""
        layers = [
            Layer(rng.normal(0, np.prod(shape[:4]) ** -0.5, shape).astype(np.float32), np.zeros(shape[4], np.float32))
            for shape in _shapes(-(-inputs // ROWS) * ROWS, flat_levels)
        ]
        layers[-1].weights[...] = 0
        return cls(flat_levels, tuple(layers))

    @property
    def inputs(self) -> int:
        return int(self.layers[0].weights.shape[3])

    @property
    def block(self) -> NDArray[np.int64]:
        """What an input's sizes must be multiples of."""
        return np.asarray(np.prod(_strides(self.flat_levels), axis=0))

    def plan(self, shape: tuple[int, ...]) -> Plan:
        layout, foldings = Layout.of(shape), list[Folding]()
        for stride in _strides(self.flat_levels):
            foldings.append(Folding.of(foldings[-1].coarse if foldings else layout, stride))
        return Plan(layout, tuple(foldings))

    def scores(self, x: Array, plan: Plan, gradients: Gradients | None = None) -> tuple[Array, Backward]:
        """Return the scores (row, CLASSES) of a table of inputs, and the way back, which fills `gradients` by layer.

        Without `gradients` there is no way back, and nothing is kept for one.
        """
        if x.shape != (len(plan.layout.filled), self.inputs):
            raise ValueError(f"this network reads {self.inputs} channels, got a table of shape {x.shape}")
        numbers = iter(range(len(self.layers)))

        def layer(x: Array, layout: Layout, *, rectify: bool = True) -> tuple[Array, Backward]:
            number = next(numbers)
            weights = self.layers[number].weights
            y = convolve(x, layout, weights, self.layers[number].bias, rectify=rectify)
            if gradients is None:
                return y, _no_way_back
            active = y > 0 if rectify else None

            def back(blame: Array) -> Array:
                blame = blame if active is None else blame * active
                gradients[number] = weight_gradient(x, blame, layout, weights.shape), np.einsum("nc->c", blame)
                return input_gradient(blame, layout, weights) if number else blame

            return y, back

        def residual(x: Array, layout: Layout) -> tuple[Array, Backward]:
            y, back = layer(x, layout)
            return _added(y, x), lambda blame: _added(back(blame), blame)

        def descend(x: Array, layout: Layout, foldings: tuple[Folding, ...]) -> tuple[Array, Backward]:
            if not foldings:
                return residual(x, layout)
            folding = foldings[0]
            y, back_down = layer(folding.fold(x), folding.coarse)
            y, back_mix = residual(y, folding.coarse)
            y, back_deep = descend(y, folding.coarse, foldings[1:])
            y, back_up = layer(y, folding.coarse, rectify=False)
            y = _added(folding.unfold(y), x)
            y, back_out = residual(y, layout)

            def back(blame: Array) -> Array:
                blame = back_out(blame)
                return _added(folding.unfold(back_down(back_mix(back_deep(back_up(folding.fold(blame)))))), blame)

            return y, back

        y, back_in = layer(x, plan.layout)
        y, back_body = descend(y, plan.layout, plan.foldings)
        y, back_head = layer(y, plan.layout, rectify=False)
        return y, lambda blame: back_in(back_body(back_head(blame)))


def _added(table: Array, other: Array) -> Array:
    split(lambda a, b: np.add(table[a:b], other[a:b], out=table[a:b]), len(table), work=table.size)
    return table


def _no_way_back(blame: Array) -> Array:
    raise RuntimeError("scores were computed without gradients")
