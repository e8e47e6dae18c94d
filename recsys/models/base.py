"""The base class, error type and top-k helper of the estimators."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from recsys.core import serialization
from recsys.core.arrays import FloatArray, IntArray
from recsys.core.errors import RecsysError, StoredFieldsError
from recsys.core.serializable import Serializable
from recsys.core.text import format_count
from recsys.kernels.top_k import find_top_k_dot_products

_PARAMETER_MINIMUMS = {  # inclusive lower bounds, by parameter name
    **dict.fromkeys(["n_factors", "n_iter", "n_draws", "n_segments", "max_products"], 1),
    **dict.fromkeys(["l2", "alpha", "learning_rate"], 0),
}


class DivergedError(RecsysError, ArithmeticError):
    """The error raised when a fit or prediction diverges, or a matrix is singular.

    Parameters
    ----------
    message : str, optional
        The cause and its remedy.

    Examples
    --------
    >>> from recsys.models import EASE
    >>> try:
    ...     EASE(l2=0).fit([[1, 1]])
    ... except DivergedError as error:
    ...     print(error)
    The products' Gram matrix is singular. Raise l2.
    """

    def __init__(
        self, message: str = "The fit diverged. Lower the learning rate, or scale the inputs."
    ) -> None:
        super().__init__(message)


class Estimator(BaseEstimator, Serializable):  # type: ignore[misc]
    """The base of all the estimators, which can be saved and loaded.

    Fitted state is arrays, numbers and other Estimators, so that saving needs no pickle.
    """

    def save(self, file: str | Path) -> None:
        """Write the fitted estimator to a file in NumPy's .npz format.

        Parameters
        ----------
        file : str or Path
            Replaced if it exists.
        """
        check_is_fitted(self)
        serialization.save_object(self, Path(file))

    @classmethod
    def load(cls, file: str | Path) -> Self:
        """Read an estimator that `save` wrote. No code in the file is run.

        Parameters
        ----------
        file : str or Path
            It must hold this class or a subclass, or TypeError is raised.

        Returns
        -------
        Estimator
            Fitted, with the parameters that it had.
        """
        estimator = serialization.load_object(Path(file))
        if not isinstance(estimator, cls):
            raise TypeError(f"{file} was not written by {cls.__name__}.save.")
        return estimator

    @classmethod
    def from_stored_state(cls, state: dict[str, Any]) -> Self:
        """Create an estimator from `state`. Missing parameters get their defaults."""
        parameter_names = {name for name in state if "_" not in (name[0], name[-1])}
        if unknown_names := parameter_names - set(cls._get_param_names()):
            raise StoredFieldsError(cls.__name__, unknown=unknown_names)
        estimator = cls(**{name: state[name] for name in parameter_names})
        estimator.__setstate__(state)
        return estimator

    def _check_parameters(self) -> None:
        for name, minimum in _PARAMETER_MINIMUMS.items():
            parameter = getattr(self, name, minimum)
            values = parameter.values() if isinstance(parameter, Mapping) else [parameter]
            if not all(value >= minimum for value in values):
                raise ValueError(f"{name} must be at least {minimum}, got {parameter}.")

    def _validate_sparse_input(self, X: Any, reset: bool) -> Any:
        """Validate `X` and return a float32 CSR copy with duplicate entries summed."""
        validated = validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=reset)
        matrix = sparse.csr_array(validated, copy=True)
        matrix.sum_duplicates()
        return matrix

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def recommend_top_k(
    customer_vectors: FloatArray, product_vectors: FloatArray, count: int, exclude: Any
) -> IntArray:
    """Return each customer's top `count` product indices. Warn if a row is padded with -1."""
    excluded = None if exclude is None else sparse.csr_array(exclude)
    top_products = find_top_k_dot_products(customer_vectors, product_vectors, count, excluded)[0]
    if padded_row_count := np.count_nonzero(top_products[:, -1] < 0):
        warnings.warn(
            f"{format_count(int(padded_row_count), 'row')} had fewer than "
            f"{format_count(count, 'product')} available. The result is padded with -1, which as "
            "an index means the last product. Keep only row[row >= 0].",
            stacklevel=3,
        )
    return top_products
