"""Encode a table as sparse rows, with one field per column."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from recsys.core.arrays import AnyArray
from recsys.models.base import Estimator
from recsys.models.heavy_tails import fit_asinh_parameters

# Input types whose columns are matched by name.
_TABLE_TYPES = (pd.DataFrame, pd.Series, dict, list)


@dataclass(eq=False, repr=False)
class FieldEncoder(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """An encoder of a table as sparse rows, with one field for each column.

    Floats are standardised, after an asinh transform if they have a heavy tail. Other columns are
    one-hot, and the values of a list share a weight of 1. A missing value leaves its field empty.
    Values that `fit` did not see map to the field's last feature.

    Attributes
    ----------
    names_, numeric_ : ndarray of shape (n_columns,)
        Each column's name, and whether it holds floats.
    means_, scales_ : ndarray of shape (n_columns,)
        The means and standard deviations of the float columns.
    asinh_parameters_ : dict
        By column index, the centre and scale of each asinh transform.
    fields_, values_ : ndarray of shape (n_features,)
        Each feature's column index, and the value that it stands for.

    Examples
    --------
    >>> encoder = FieldEncoder().fit({"item": ["rye", "pie"], "price": [3.0, 5.0]})
    >>> encoder.get_feature_names_out().tolist()
    ['item=pie', 'item=rye', 'item=(unknown)', 'price']
    >>> encoder.transform({"item": ["bun"], "price": [6.0]}).toarray().tolist()
    [[0.0, 0.0, 1.0, 2.0]]
    """

    @property
    def n_features_in_(self) -> int:
        """The number of columns in `fit`."""
        return len(self.names_)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's values, or its mean and scale.

        Parameters
        ----------
        X : DataFrame, dict of columns, or array-like of shape (n_rows, n_columns)
            The table. It may have missing values, but not infinity.
        y : array-like of shape (n_rows,), default=None
            The targets. A heavy-tailed column that is linearly related to them is not transformed.

        Returns
        -------
        self
        """
        table = _convert_to_frame(X)
        columns = [column for _, column in table.items()]
        self.names_ = np.array(table.columns, str)
        self.numeric_ = np.array([pd.api.types.is_float_dtype(column) for column in columns])
        self.means_ = np.zeros(len(columns))
        self.scales_ = np.ones(len(columns))
        float_columns = {}
        for field in np.flatnonzero(self.numeric_).tolist():
            _check_finite(columns[field])
            float_columns[field] = columns[field].to_numpy(float, na_value=np.nan)
        self.asinh_parameters_ = fit_asinh_parameters(float_columns, y)
        values_by_field = []
        for field, column in enumerate(columns):
            if self.numeric_[field]:
                floats = self._compress_tails(field, column)
                self.means_[field] = floats.mean()
                self.scales_[field] = floats.std(ddof=0) or 1
                values_by_field.append([""])
            else:
                values_by_field.append([*sorted(_explode_values(column).unique()), "(unknown)"])
        self.values_ = np.array(
            [value for field_values in values_by_field for value in field_values], str
        )
        self.fields_ = np.repeat(np.arange(len(columns)), list(map(len, values_by_field)))
        return self

    def transform(self, X: Any) -> Any:
        """Encode a table.

        Parameters
        ----------
        X : DataFrame, dict of columns, or array-like of shape (n_rows, n_columns)
            Named columns may come in any order, and those not in `fit` are ignored.

        Returns
        -------
        sparse CSR array of float32, of shape (n_rows, n_features)
        """
        check_is_fitted(self)
        table = _convert_to_frame(X).rename(columns=str)
        if not isinstance(X, _TABLE_TYPES) and table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but FieldEncoder is expecting "
                f"{self.n_features_in_} features as input."
            )
        if missing_columns := [str(name) for name in self.names_ if name not in table]:
            raise ValueError(
                f"The columns {missing_columns} were present in fit, but are missing from X."
            )
        return sparse.hstack(
            [self._encode_column(field, table[name]) for field, name in enumerate(self.names_)],
            "csr",
            np.float32,
        )

    def get_feature_names_out(self, input_features: Any = None) -> AnyArray:
        """Name the features: "column=value", or "column" for floats.

        Parameters
        ----------
        input_features : None, default=None
            Ignored.

        Returns
        -------
        ndarray of shape (n_features,)
        """
        check_is_fitted(self)
        pairs = zip(self.names_[self.fields_], self.values_, strict=True)
        return np.array(
            [f"{name}={value}" if value else str(name) for name, value in pairs], object
        )

    def _compress_tails(self, field: int, column: pd.Series) -> pd.Series:
        if field not in self.asinh_parameters_:
            return column.astype(float)
        centre, scale = self.asinh_parameters_[field]
        return pd.Series(np.arcsinh((column.astype(float) - centre) / scale))

    def _encode_column(self, field: int, column: pd.Series) -> Any:
        if self.numeric_[field]:
            _check_finite(column)
            floats = self._compress_tails(field, column)
            standardized = (floats - self.means_[field]) / self.scales_[field]
            return sparse.csr_array(standardized.fillna(0).to_numpy()[:, None])
        entries = _explode_values(column)
        categories = pd.Index(self.values_[self.fields_ == field])
        row_indices = entries.index.to_numpy()
        # The modulo maps -1, an unseen value, to the last feature.
        codes = categories[:-1].get_indexer(entries) % len(categories)
        weights = 1 / np.bincount(row_indices)[row_indices]
        return sparse.csr_array((weights, (row_indices, codes)), (len(column), len(categories)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _convert_to_frame(X: Any) -> pd.DataFrame:
    """Convert `X` to a DataFrame. Arrays get scikit-learn's checks; tables keep their dtypes."""
    is_array = sparse.issparse(X) or not isinstance(X, _TABLE_TYPES)  # a DOK matrix is a dict
    return pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False) if is_array else X)


def _check_finite(column: pd.Series) -> None:
    if np.isinf(column.astype(float)).any():
        raise ValueError(f"The column {column.name!r} holds infinity.")


def _explode_values(column: pd.Series) -> pd.Series:
    """Return one string per value of `column`, indexed by row position.

    A missing value makes pandas cast integers to floats, so a trailing ".0" is removed.
    """
    entries = column.reset_index(drop=True).explode().dropna().astype("str")
    return entries.str.removesuffix(".0") if pd.api.types.is_float_dtype(column) else entries
