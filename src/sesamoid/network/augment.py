"""Changes that leave a patch's labels as they are. Images are (channel, i, j, k), with dark near 0 and bright near 1.

An `Augmentation` takes a random generator and a `strength`, which is 1 for a long training.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sesamoid.network.weights import Array

Augmentation = Callable[[Array, Generator, float], Array]

_GAMMA, _GAIN, _SHADING, _NOISE = 0.35, 0.25, 0.15, 0.04  # sigmas; all but the last are of logarithms
_CURVE_KNOTS = 5  # between dark and bright: about as many tissues as a scan tells apart
_TISSUE_GAIN, _TISSUE_LEVELS = 0.5, (0.0, 1.0)
_OTHER_TISSUE, _TISSUES_TRIED = 0.5, 6  # so often a structure takes the looks of a tissue near it
_SWELLING, _SWELLING_REACH = (-0.5, 0.5), (0.1, 0.25)  # from two thirds of the size to twice; as a share of the patch
_SHEET_VOXELS, _LEAST_CORE = 5, 0.15  # in a sheet, under this share of the voxels lie amid so many of their own


@lru_cache(maxsize=64)
def _ramps(nodes: int, size: int) -> Array:
    """Return the weights (size, nodes) that interpolate linearly between evenly spaced nodes."""
    places = (np.arange(size) + 0.5) / size * (nodes - 1)
    return np.maximum(1 - np.abs(places[:, None] - np.arange(nodes)), 0).astype(np.float32)


def smooth_noise(rng: Generator, channels: int, nodes: int, shape: Sequence[int]) -> Array:
    """Return noise (channel, *shape) of about unit spread that is linear between `nodes` along each axis."""
    counts = [min(nodes, size) for size in shape]
    noise = rng.standard_normal((channels, *counts), np.float32) * np.float32(1.3)
    planes = _ramps(counts[1], shape[1]) @ noise @ _ramps(counts[2], shape[2]).T
    return np.asarray(_ramps(counts[0], shape[0]) @ planes.reshape(channels, counts[0], -1)).reshape(channels, *shape)


def swelling(shape: Sequence[int], rng: Generator) -> Array:
    """Return displacements (3, *shape) within planes that enlarge or shrink one place near a patch's middle."""
    sizes = np.array(shape[1:])[:, None, None]
    offsets = np.indices(shape[1:]) - sizes * rng.uniform(0.3, 0.7, sizes.shape)
    reach = rng.uniform(*_SWELLING_REACH) * sizes.max()
    field = np.zeros((3, *shape), np.float32)
    field[1:] = (-rng.uniform(*_SWELLING) * offsets * np.exp(-np.square(offsets / reach).sum(axis=0) / 2))[:, None]
    return field


def gamma(image: Array, rng: Generator, strength: float) -> Array:
    power = np.exp(rng.normal(0, _GAMMA * strength, (len(image), 1, 1, 1))).astype(np.float32)
    return np.asarray(np.maximum(image, 1e-3) ** power)


def shading(image: Array, rng: Generator, strength: float) -> Array:
    """Return the image under another gain and coil."""
    field = np.float32(_SHADING) * smooth_noise(rng, 1, 3, image.shape[1:]) + np.float32(rng.normal(0, _GAIN))
    return np.asarray(image * np.exp(np.float32(strength) * field))


def noise(image: Array, rng: Generator, strength: float) -> Array:
    spread = np.float32(abs(rng.normal(0, _NOISE * strength)))
    return image + spread * rng.standard_normal(image.shape, np.float32)


def blur(image: Array, rng: Generator, strength: float) -> Array:
    """Return the image blurred within its planes."""
    image, share = image.copy(), np.float32(rng.uniform(0.1, 0.33) * strength)
    for lines in (image, image.swapaxes(2, 3)):
        lines[..., 1:-1] += share * (lines[..., 2:] + lines[..., :-2] - 2 * lines[..., 1:-1])
    return image


def contrast(image: Array, rng: Generator) -> Array:
    """Return the image as another sequence might show it: through a random curve, which need not rise."""
    knots = np.linspace(0, 1.2, _CURVE_KNOTS)
    curved = np.empty_like(image)
    for channel, values in enumerate(image):
        heights = rng.random(_CURVE_KNOTS)
        heights = (heights - heights.min()) / np.ptp(heights)
        curved[channel] = np.interp(values, knots, heights)
    return curved


def altered_tissue(image: Array, where: NDArray[np.bool_], rng: Generator) -> Array:
    """Return the image with one structure brighter or darker in each channel, as fat, iron or oedema would make it.

    A thin sheet is left as it is: where that looks like another tissue, it is gone.
    """
    from scipy import ndimage

    if ndimage.minimum_filter(where, (1, _SHEET_VOXELS, _SHEET_VOXELS)).sum() <= _LEAST_CORE * where.sum():
        return image
    usual = image[:, where].mean(axis=1)[:, None, None, None]
    level = rng.uniform(*_TISSUE_LEVELS, usual.shape).astype(np.float32)
    if rng.random() < _OTHER_TISSUE:  # of some voxels in view, the least like its own
        others = rng.choice(image.reshape(len(image), -1), _TISSUES_TRIED, axis=1)
        level = others[:, np.abs(others - usual[:, 0, 0]).sum(axis=0).argmax()].reshape(usual.shape)
    changed = level + (image - usual) * np.float32(np.exp(rng.normal(0, _TISSUE_GAIN)))
    patchy = np.clip(0.8 + 0.3 * smooth_noise(rng, 1, 6, where.shape), 0, 1)
    share = blur(np.where(where, patchy, 0), rng, 1.0)
    return np.asarray(image + share * (changed - image))


def erased(image: Array, where: NDArray[np.bool_], rng: Generator) -> Array:
    """Return the image with no outline or texture left in some voxels, but something of what lies round them."""
    from scipy import ndimage

    if where.all() or not where.any():
        return image
    nearest = ndimage.distance_transform_edt(where, return_distances=False, return_indices=True)
    round_it = image[:, *(indices[where] for indices in nearest)]
    level = (
        round_it.mean(axis=1, keepdims=True) if rng.random() < 0.7 else rng.uniform(*_TISSUE_LEVELS, (len(image), 1))
    )
    image, flatness = image.copy(), np.clip(rng.uniform(-1, 2), 0, 1)
    image[:, where] = (
        round_it + flatness * (level - round_it) + abs(rng.normal(0, _NOISE)) * rng.normal(size=round_it.shape)
    )
    return image


def random_side(shape: Sequence[int], free: NDArray[np.bool_], share: float, rng: Generator) -> NDArray[np.bool_]:
    """Return the voxels before a random plane, that `share` of the way through. Its normal lies in the `free` axes."""
    depths = np.tensordot(rng.normal(size=3) * free, np.indices(shape), 1)
    return np.asarray(depths < depths.min() + share * np.ptp(depths))


def sometimes(share: float, augmentation: Augmentation) -> Augmentation:
    """Return an augmentation that acts on that `share` of the images, or fewer at a lower strength."""
    return lambda image, rng, strength: augmentation(image, rng, strength) if rng.random() < share * strength else image


def composed(*augmentations: Augmentation) -> Augmentation:
    def apply(image: Array, rng: Generator, strength: float) -> Array:
        for augmentation in augmentations:
            image = augmentation(image, rng, strength)
        return image

    return apply


def random_box(shape: Sequence[int], rng: Generator) -> tuple[slice, ...]:
    """Return a box of about a quarter of a patch, to paste another patch's voxels into (CutMix, Yun et al. 2019)."""
    sizes = np.maximum(np.rint(np.array(shape) * rng.uniform(0.25, 0.8, 3)), 1).astype(int)
    starts = rng.integers(0, np.array(shape) - sizes + 1)
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))
