"""Arithmetic for tasks that run side by side."""

import numpy as np


def unthreaded_product(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The product with the first axis of some values, without BLAS.

    After each call, OpenBLAS's threads spin for a tenth of a second on the cores of other tasks.
    """
    return np.einsum("ij,j...->i...", matrix, values)
