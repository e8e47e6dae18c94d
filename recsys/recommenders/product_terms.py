"""Sparse product terms: name tokens and attribute values."""

from typing import Any

import numpy as np
from scipy import sparse

from recsys.core.cache import cached
from recsys.data.history import History
from recsys.data.history.attributes import encode_name_tokens
from recsys.kernels.similarity import normalize_rows


@cached
def build_tfidf_matrix(history: History) -> Any:
    """Build the product-by-term TF-IDF matrix, with unit-length rows."""
    fields = [encode_name_tokens(history.product_names), *history.catalogue.fields.values()]
    terms = sparse.hstack([field.matrix for field in fields], "csr").sign()
    # Count only products on offer, so that future products do not leak into the IDF.
    document_frequencies = history.on_offer.astype(np.float32) @ terms
    terms.data *= np.log((1 + history.on_offer.sum()) / (1 + document_frequencies))[terms.indices]
    return normalize_rows(terms, 2)
