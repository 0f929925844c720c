"""Names for the arrays that pass between modules. Shapes stand beside each use."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Picture: TypeAlias = NDArray[Any]  # uint8 (H, W, 3) in sRGB unless it says otherwise; OpenCV's stubs forget dtypes
Pose: TypeAlias = Floats  # (4, 4) float64, rigid, between OpenCV camera axes (x right, y down, z forward) and the world
