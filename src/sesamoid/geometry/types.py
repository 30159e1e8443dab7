"""Names for the arrays that travel through the package."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
Points = FloatArray
"""Shaped (..., 3)."""
Matrix = FloatArray
"""A 4 x 4 affine map, named by its direction."""
