"""EASE (Steck, 2019): each product is a ridge regression on the others, solved in closed form."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg
from sklearn.utils.validation import check_is_fitted

from recsys.core.arrays import FloatArray
from recsys.models.base import DivergedError, Estimator


@dataclass(eq=False, repr=False, kw_only=True)
class EASE(Estimator):
    """A linear item-to-item model: each product is a ridge regression on the others.

    Parameters
    ----------
    l2 : float, default=100.0
        The L2 penalty on the weights. With 0, collinear products raise `DivergedError`.
    max_products : int, default=3000
        The number of most popular products to model. The cost is cubic in this number.

    Attributes
    ----------
    kept_ : ndarray of shape (n_kept,)
        The column indices of the modelled products, ascending.
    weights_ : ndarray of shape (n_kept, n_kept)
        The contribution of the row's product to the score of the column's product.

    Examples
    --------
    >>> X = [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1], [1, 0, 0, 0]]
    >>> int(EASE(l2=1).fit(X).scores([[1, 0, 0, 0]]).argmax())
    1
    """

    l2: float = 100.0
    max_products: int = 3000

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the weights between products.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_customers, n_products)
            Counts.
        y : None, default=None
            Ignored.

        Returns
        -------
        self
        """
        self._check_parameters()
        matrix = self._validate_sparse_input(X, reset=True)
        self.kept_ = np.sort(np.argsort(-matrix.sum(axis=0), kind="stable")[: self.max_products])
        matrix = matrix[:, self.kept_]
        gram = (matrix.T @ matrix).toarray()
        gram[np.diag_indices_from(gram)] += self.l2
        try:
            inverse = linalg.inv(gram, overwrite_a=True, assume_a="pos")
        except linalg.LinAlgError:
            raise DivergedError("The products' Gram matrix is singular. Raise l2.") from None
        self.weights_ = np.ascontiguousarray(inverse / -np.diag(inverse))
        np.fill_diagonal(self.weights_, 0)
        return self

    def scores(self, X: Any) -> FloatArray:
        """Score every product for each row.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_products)
            Counts per customer. The customers need not have been seen in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_products)
            0 for products that are not in `kept_`.
        """
        check_is_fitted(self)
        matrix = self._validate_sparse_input(X, reset=False)
        scores = np.zeros(matrix.shape, np.float32)
        scores[:, self.kept_] = matrix[:, self.kept_] @ self.weights_
        return scores
