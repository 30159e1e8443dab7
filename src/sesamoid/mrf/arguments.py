"""Checks on what callers hand to the solvers, whose kernels follow indices without looking."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sesamoid.errors import InputError

Array = NDArray[Any]
Shape = tuple[int | None, ...]
"""None stands for any length."""


def numbers(name: str, values: ArrayLike, shape: Shape) -> Array:
    """Return `values` as an array of real numbers of that shape."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must be a rectangular array of numbers.") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, got {array.dtype}.")
    if array.shape == (0,) and shape[:1] in ((None,), (0,)):
        array = array.reshape([length or 0 for length in shape])
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True)):
        raise InputError(f"{name} must have shape {str(shape).replace('None', 'any')}, got {array.shape}.")
    return array.view(np.uint8) if array.dtype == bool else array


def finite(name: str, values: ArrayLike, shape: Shape) -> Array:
    """Return `values` as an array of finite numbers."""
    array = numbers(name, values, shape)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, got NaN or infinity.")
    return array


def costs(name: str, values: ArrayLike, shape: Shape) -> Array:
    """Return `values` as an array of costs, in which plus infinity forbids a choice."""
    array = numbers(name, values, shape)
    if array.size and not array.min() > -np.inf:
        raise InputError(f"{name} holds NaN or minus infinity. Use plus infinity to forbid a choice.")
    return array


def indices(name: str, values: ArrayLike, shape: Shape, stop: int) -> Array:
    """Return `values` as int64 indices below `stop`."""
    array = numbers(name, values, shape)
    if array.size and array.dtype.kind == "f":
        raise InputError(f"{name} must hold whole numbers, got {array.dtype}.")
    if array.size and not 0 <= array.min() <= array.max() < stop:
        raise InputError(f"{name} must lie between 0 and {stop - 1}, got {array.min()} to {array.max()}.")
    return np.array(array, dtype=np.int64, order="C")


def count(name: str, value: int | None, default: int) -> int:
    """Return a positive whole number, or `default` for None."""
    if value is None:
        return default
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{name} must be a whole number of at least 1, got {value!r}.")
    return int(value)


def positive(name: str, value: float) -> float:
    """Return a finite number above zero."""
    if not finite(name, value, ()) > 0:
        raise InputError(f"{name} must be above zero, got {value!r}.")
    return float(value)


def above(values: Array, floor: Array) -> Array:
    """Return `values - floor` as floats, subtracting integers first so that a huge offset costs no digits."""
    if values.dtype.kind == "f":
        return np.subtract(values, floor, dtype=float, order="C")
    return np.subtract(values, floor, dtype=np.uint64, casting="unsafe").astype(float, order="C")
