"""A network as plain values: its shape and its weights."""

import importlib
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from sesamoid.network.unet import UNet

Array = NDArray[np.float32]


@cache
def start_importing() -> None:
    """Import PyTorch on a thread of its own, which takes seconds, while the caller does work that needs no network."""
    threading.Thread(target=importlib.import_module, args=["sesamoid.network.unet"]).start()


class Batch(NamedTuple):
    """`inputs` (patch, channel, i, j, k), and each voxel's `truth` (patch, i, j, k) where that is `known`."""

    inputs: Array
    truth: NDArray[np.uint8]
    known: NDArray[np.bool_]


@dataclass(frozen=True)
class Architecture:
    """A residual U-Net (Ronneberger et al. 2015) with a level for each of `widths`.

    Its first `classes` inputs are a prior, which is added `prior_gain` times to the scores, so that an untrained
    network repeats it. Kernels span `depths[level]` planes along i, and each level merges `depth_stride` of them.
    """

    inputs: int
    classes: int
    widths: tuple[int, ...]
    depths: tuple[int, ...]
    depth_stride: int
    prior_gain: float

    def __post_init__(self) -> None:
        if not 2 <= self.classes < self.inputs or not 1 <= len(self.widths) == len(self.depths) <= 6:
            raise ValueError("a network needs a prior for each class, and a depth for each level")
        if not set(self.depths) <= {1, 3} or self.depth_stride not in (1, 2) or not abs(self.prior_gain) < 100:
            raise ValueError("a network's kernels span one plane or three")

    @property
    def stride(self) -> tuple[int, int, int]:
        return self.depth_stride, 2, 2

    @property
    def block(self) -> NDArray[np.int64]:
        """What an input's sizes must be multiples of."""
        return np.array(self.stride) ** (len(self.widths) - 1)

    @property
    def planar(self) -> bool:
        """Whether each plane is classified by itself."""
        return max(self.depths) == self.depth_stride == 1

    def shapes(self) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
        """Yield the shapes of each layer's weights, as PyTorch lays them out, and of its bias, in the order of use.

        A layer that upsamples has a bias for each voxel of a block.
        """
        widths, kernels = self.widths, [(depth, 3, 3) for depth in self.depths]
        yield (widths[0], self.inputs, *kernels[0]), (widths[0],)
        for level in range(1, len(widths)):
            yield (widths[level], widths[level - 1], *self.stride), (widths[level],)
            yield (widths[level], widths[level], *kernels[level]), (widths[level],)
        for level in reversed(range(len(widths))):
            yield (widths[level], widths[level], *kernels[level]), (widths[level],)
            if level:
                yield (widths[level], widths[level - 1], *self.stride), (widths[level - 1], *self.stride)
        yield (self.classes, widths[0]), (self.classes,)


@dataclass(frozen=True, eq=False)
class Layer:
    weights: Array
    bias: Array


@dataclass(frozen=True, eq=False)
class Network:
    """An architecture with weights, wherever they were trained."""

    architecture: Architecture
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        found = [(layer.weights.shape, layer.bias.shape) for layer in self.layers]
        if found != list(self.architecture.shapes()):
            raise ValueError("a network's layers do not fit its architecture")

    @classmethod
    def random(cls, architecture: Architecture, rng: np.random.Generator) -> Network:
        """Return an untrained network, which keeps the variance of its signals and repeats its prior."""
        layers = []
        for shape, bias_shape in architecture.shapes():
            fan_in = shape[0] if len(bias_shape) > 1 else np.prod(shape[1:])
            weights = rng.normal(0, fan_in**-0.5, shape).astype(np.float32)
            layers.append(Layer(weights, np.zeros(bias_shape, np.float32)))
        layers[-1].weights[...] = 0
        return cls(architecture, tuple(layers))

    def predict_parts[Kept](self, inputs: Array, parts: Iterable[slice], keep: Callable[[Array], Kept]) -> list[Kept]:
        """Return what `keep` makes of the probabilities of each part along i, which are never all held at once.

        `inputs` are (channel, i, j, k), and probabilities (class, i, j, k). They are computed on this thread alone.
        """
        return self._module.predict_parts(inputs[None], parts, lambda batch: keep(batch[0]))

    @cached_property
    def _module(self) -> UNet:
        from sesamoid.network.unet import UNet

        return UNet(self).requires_grad_(False)

    def __getstate__(self) -> dict[str, object]:
        """Leave the PyTorch module behind when a model travels to a Dask worker."""
        return {"architecture": self.architecture, "layers": self.layers}
