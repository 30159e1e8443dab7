"""Classifying voxels with a U-Net, and training it by cross-entropy and soft Dice."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sesamoid.compute import Progress, each, no_progress
from sesamoid.network.descent import Descent
from sesamoid.network.layout import Array
from sesamoid.network.unet import Gradients, Plan, UNet

_BATCH = 2
_WARM_UP = 20
_DICE_WEIGHT = 0.5
_HINT = 1.5  # log odds that a certain hint starts with


@dataclass(frozen=True, eq=False)
class Patch:
    """A table of inputs, the true class of each voxel (i, j, k), and whether that is known."""

    inputs: Array
    truth: NDArray[np.uint8]
    known: NDArray[np.bool_]


def probabilities(scores: Array, inputs: Array, classes: int) -> Array:
    """Return each class's probability (class, ...) from scores (..., class).

    The first input channels are a hint, one for each class, and the scores correct it.
    """
    odds = np.multiply(np.moveaxis(inputs[..., :classes], -1, 0), _HINT, order="C")
    odds += np.moveaxis(scores[..., :classes], -1, 0)
    odds -= odds.max(axis=0)
    np.exp(np.maximum(odds, -20, out=odds), out=odds)
    odds /= odds.sum(axis=0)
    return odds


def _gradients(network: UNet, plan: Plan, patch: Patch, classes: int) -> Gradients:
    gradients: Gradients = {}
    scores, back = network.scores(patch.inputs, plan, gradients)
    volume, voxels = plan.layout.volume, (1, 2, 3)
    found = probabilities(volume(scores), volume(patch.inputs), classes) * patch.known
    truth = ((patch.truth == np.arange(classes, dtype=np.uint8)[:, None, None, None]) & patch.known).astype(np.float32)
    size = (found + truth).sum(axis=voxels, keepdims=True) + 0.01 * patch.truth.size
    pull = ((found * truth).sum(axis=voxels, keepdims=True) / size - truth) * (2 * _DICE_WEIGHT / (classes - 1) / size)
    pull[0] = 0
    slope = (found - truth) / patch.truth.size + found * (pull - (pull * found).sum(axis=0))
    blame = np.zeros_like(scores)
    volume(blame)[..., :classes] = np.moveaxis(slope, 0, 3)
    back(blame)
    return gradients


def fit(
    network: UNet,
    plan: Plan,
    draw: Callable[[int], Patch],
    *,
    classes: int,
    steps: int,
    progress: Progress = no_progress,
) -> None:
    """Train a network in place on patches `draw(0)`, `draw(1)` and so on, whose truth is below `classes`."""
    descents = [
        (Descent(layer.weights, hidden=layer is not network.layers[-1]), Descent(layer.bias, hidden=False))
        for layer in network.layers
    ]
    largest_first = np.argsort([-layer.weights.size for layer in network.layers], kind="stable").tolist()

    def advance(step: int) -> None:
        batch = each(lambda n: _gradients(network, plan, draw(n), classes), range(step * _BATCH, (step + 1) * _BATCH))
        pace = min((step + 1) / _WARM_UP, 1, 1.5 * (1 - step / steps))

        def update(number: int) -> None:
            for descent, (first, *rest) in zip(
                descents[number], zip(*(found[number] for found in batch), strict=True), strict=True
            ):
                descent.step(sum(rest, first), pace)

        each(update, largest_first)

    for step in range(steps):
        advance(step)
        progress("Training the network", step + 1, steps)
