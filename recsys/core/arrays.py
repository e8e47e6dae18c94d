"""Types of NumPy arrays, by the kind of their elements. A comment or docstring gives the shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type BoolArray = NDArray[np.bool_]
type IntArray = NDArray[np.integer[Any]]
type FloatArray = NDArray[np.floating[Any]]
type AnyArray = NDArray[Any]  # of objects or dates, or where a function takes any dtype
