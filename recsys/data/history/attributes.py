"""Product and customer attributes from the shop's files, aligned with their indices."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from recsys.core import columns as c
from recsys.core.arrays import BoolArray, FloatArray, IntArray
from recsys.core.cache import cached
from recsys.core.memory import MAX_SHARD_CUSTOMERS
from recsys.core.serializable import Serializable
from recsys.core.settings.schema import InputSettings
from recsys.data.history.id_lookup import is_in
from recsys.data.ingest.attribute_parser import normalize_attribute_name
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.store.schema import ALL_COLUMNS
from recsys.kernels.threads import split_rows

MULTI_VALUE_COLUMNS = {"allergens", "categories", "genres", "keywords", "labels", "tags"}
_RULE_ONLY_COLUMNS = [
    c.NAME,
    c.FOR_SALE,
    c.SELLS_WITHOUT_STOCK,
    c.NO_MARKETING,
    c.FIRST_DAY_LISTED,
    c.LAST_DAY_FOR_SALE,
]
_PER_ROW_FIELDS = ("frame", "ids", "has_row", "unreadable_columns")
_QUANTILE_BIN_COUNT = 8  # per numeric attribute
_MAX_MAGNITUDE = 1e18  # the square of a smaller value fits in float32


@dataclass(frozen=True)
class CategoricalField(Serializable):
    """One attribute, as a row of weights that sum to 1 for each product or customer."""

    matrix: Any
    values: pd.Index

    @property
    @cached
    def primary_codes(self) -> IntArray:
        """The code of each row's first value, or -1."""
        first_codes = np.append(self.matrix.indices, -1)[self.matrix.indptr[:-1]]
        return np.where(np.diff(self.matrix.indptr) > 0, first_codes, -1).astype(np.int32)

    @property
    @cached
    def value_hashes(self) -> FloatArray:
        """A float32 hash of each value. Unlike its code, it is the same on every date."""
        return np.array([zlib.crc32(str(value).encode()) >> 8 for value in self.values], np.float32)


@dataclass(frozen=True, eq=False)
class EntityAttributes(Serializable):
    """One snapshot of a products, customers or stock file, with a row for each index."""

    frame: pd.DataFrame
    ids: pd.Index  # every id in the file
    has_row: BoolArray  # by index: the file has a row for it
    is_effective: bool  # False if the snapshot is dated after the history's cutoff
    unreadable_columns: pd.Series  # the names of each row's unparsable columns
    has_unreadable_ids: bool  # if True, an id that seems absent may be in an invalid row
    hidden_columns: frozenset[str]  # columns that rules may use, and models may not
    vocabulary: dict[str, pd.Index] | None = None  # each field's values, if another file set them
    # If `frame` has only a subset of the file's rows: all values of the columns that rules read.
    distinct_values: dict[str, pd.Series] = field(default_factory=dict)

    @property
    @cached
    def is_listed(self) -> BoolArray:
        return self.has_row & self.is_effective

    def is_unreadable(self, name: str) -> BoolArray:
        """Return a mask of the rows whose value in the column `name` could not be parsed."""
        contains = self.unreadable_columns.str.contains
        return np.asarray(contains(f"|{name}|", regex=False) | contains(ALL_COLUMNS, regex=False))

    @property
    @cached
    def visible_frame(self) -> pd.DataFrame:
        """`frame`, with null values in `hidden_columns`."""
        return self.frame.assign(
            **{name: self.frame[name][:0] for name in self.hidden_columns & {*self.frame}}
        )

    @property
    def _feature_frame(self) -> pd.DataFrame:
        return self.frame.drop(columns=[*_RULE_ONLY_COLUMNS, *self.hidden_columns], errors="ignore")

    @property
    @cached
    def numeric_columns(self) -> dict[str, FloatArray]:
        """The numeric attributes as float32. Magnitudes from `_MAX_MAGNITUDE` up become NaN."""
        return {
            name: column.where(column.abs() < _MAX_MAGNITUDE).to_numpy(np.float32)
            for name, column in self._feature_frame.select_dtypes("number").items()
        }

    @property
    @cached
    def text_fields(self) -> dict[str, CategoricalField]:
        """The categorical text attributes, without mostly unique ones such as names."""
        text_frame = self._feature_frame.select_dtypes(exclude="number")
        if self.vocabulary is not None:
            return {
                name: _encode_field(split_values(name, text_frame[name]), len(text_frame), values)
                for name, values in self.vocabulary.items()
                if name in text_frame
            }
        fields = {
            name: _encode_field(split_values(name, column), len(column))
            for name, column in text_frame.items()
        }
        return {
            name: encoded
            for name, encoded in fields.items()
            if len(encoded.values) > 1
            and 2 * (encoded.primary_codes >= 0).sum() > text_frame[name].count()
        }

    @property
    @cached
    def fields(self) -> dict[str, CategoricalField]:
        """The text fields, and the numeric columns binned by quantile."""
        fields = dict(self.text_fields)
        for name, values in self.numeric_columns.items():
            edges = (
                _compute_bin_edges(values)
                if self.vocabulary is None
                else self.vocabulary.get(name, [])
            )
            if name != c.STOCK and len(edges) > 1:
                known_values = pd.Series(values).dropna()
                bin_indices = edges[:-1].searchsorted(known_values)
                bins = pd.Series(edges[bin_indices], known_values.index)  # labeled by upper edge
                fields[name] = _encode_field(bins, len(values), edges)
        return fields

    @property
    @cached
    def matrix(self) -> Any:
        """The concatenated fields, scaled to the same total weight as an id feature."""
        empty = sparse.csr_array((len(self.frame), 0), dtype=np.float32)
        scale = max(1, len(self.fields)) ** -0.5
        scaled_matrices = [encoded.matrix * scale for encoded in self.fields.values()]
        return sparse.hstack([empty, *scaled_matrices], "csr")

    def get_all_values(self, column: pd.Series) -> pd.Series:
        """Return the values of `column` in the whole file, including rows that `frame` lacks."""
        return self.distinct_values.get(str(column.name), column)

    def drop_rows(self) -> Self:
        """Return a template with the columns and vocabulary but no rows, for `encode_like`."""
        vocabulary = {name: encoded.values for name, encoded in self.fields.items()}
        empty_fields = {name: getattr(self, name).take([], 0) for name in _PER_ROW_FIELDS}
        return replace(self, vocabulary=vocabulary, **empty_fields)

    def to_anonymized_template(self) -> Self:
        """Return the template of `drop_rows` without customer ids, for a saved model."""
        empty_index = self.ids[:0]
        values = empty_index.append(
            [encoded.values.astype("str") for encoded in self.fields.values()]
        )
        lowercase_chunks = (
            chunk.str.lower() for chunk in split_rows(self.ids, MAX_SHARD_CUSTOMERS)
        )
        referenced_chunks = [chunk[is_in(chunk, values)] for chunk in lowercase_chunks]
        referenced_ids = empty_index.append(referenced_chunks).unique()
        vocabulary = {
            name: _anonymize_values(encoded.values, referenced_ids)
            for name, encoded in self.fields.items()
        }
        return replace(self.drop_rows(), vocabulary=vocabulary, distinct_values={})

    def encode_like(self, template: Self) -> Self:
        """Encode these rows with the columns and vocabulary of `template`.

        A value that cannot be converted, or a missing column, is marked unreadable for the rules.
        """
        frame = self.frame.reindex(columns=template.frame.columns)
        unreadable = self.unreadable_columns.fillna("")
        for name, column in frame.items():
            if pd.api.types.is_numeric_dtype(template.frame[name]):
                frame[name] = pd.to_numeric(column, errors="coerce")
            elif pd.api.types.is_numeric_dtype(column):
                # In a small table, text codes may all be digits.
                frame[name] = column.astype("str").str.removesuffix(".0")
            is_unreadable = (
                column.notna() & frame[name].isna() if name in self.frame else self.has_row
            )
            unreadable = unreadable.mask(is_unreadable, unreadable + f"|{name}|")
        return replace(
            self,
            frame=frame,
            unreadable_columns=unreadable,
            hidden_columns=template.hidden_columns,
            vocabulary=template.vocabulary,
        )


def list_stored_column_names(header: str, file: c.AttributeTableName) -> list[str]:
    """Return the names that a column with this `header` may have in the store."""
    return [normalize_attribute_name(header), *HeaderMatcher(file, InputSettings()).match([header])]


def encode_name_tokens(names: pd.Series) -> CategoricalField:
    """Encode the lowercase words of `names` that have at least two letters."""
    tokens = names.dropna().str.lower().str.findall(r"[^\W\d_]{2,}").explode().dropna()
    return _encode_field(tokens, len(names))


def split_values(name: str, column: pd.Series) -> pd.Series:
    """Split `column` into one lowercase entry per value, indexed by row.

    `|` and `;` are separators. If `name` is in MULTI_VALUE_COLUMNS, commas and spaces may be too.
    """
    texts = column.dropna().astype("str").str.lower()
    for separator in ["[|;,]", r"\s"] if name in MULTI_VALUE_COLUMNS else ["[|;]"]:
        if texts.str.contains(separator).any():
            values = texts.str.split(separator, regex=True).explode().str.strip()
            return values.loc[values != ""]
        if name in MULTI_VALUE_COLUMNS and texts.str.split().explode().nunique() >= texts.nunique():
            break  # spaces are inside the values, as in "tree nuts"
    return texts


def _anonymize_values(values: pd.Index, ids: pd.Index) -> pd.Index:
    """Replace `values` with placeholders if most are `ids`, as in a "referred by" column."""
    if pd.api.types.is_string_dtype(values) and 2 * is_in(ids, values).sum() > len(values):
        return pd.Index([f"|{index}" for index in range(len(values))], dtype="str")
    return values


def _compute_bin_edges(values: FloatArray) -> pd.Index:
    known_values = values[~np.isnan(values)]
    if not len(known_values):
        return pd.Index([])
    levels = np.arange(1, _QUANTILE_BIN_COUNT + 1) / _QUANTILE_BIN_COUNT
    return pd.Index(np.unique(np.quantile(known_values, levels, method="lower")))


def _encode_field(
    entries: pd.Series, row_count: int, values: pd.Index | None = None
) -> CategoricalField:
    """Encode `entries`, indexed by row. `values` defaults to those in at least two rows."""
    if values is None:
        codes, values = pd.factorize(entries, sort=True)
        shape = row_count, len(values)
        is_shared = _build_indicator_matrix(entries.index, codes, shape).count_nonzero(axis=0) > 1
        codes = np.where(is_shared, is_shared.cumsum() - 1, -1)[codes]
        values = values[is_shared]
    else:
        codes = values.get_indexer(entries)
    matrix = _build_indicator_matrix(
        entries.index[codes >= 0], codes[codes >= 0], (row_count, len(values))
    )
    counts = np.diff(matrix.indptr)
    matrix.data = 1 / np.repeat(counts, counts).astype(np.float32)
    return CategoricalField(matrix, values)


def _build_indicator_matrix(rows: pd.Index, codes: IntArray, shape: tuple[int, int]) -> Any:
    coordinates = rows.astype("int32"), codes.astype(np.int32)
    return sparse.csr_array((np.ones(len(codes), np.float32), coordinates), shape)
