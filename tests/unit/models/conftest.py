"""Synthetic data for the estimators. Tests must not modify it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse


@pytest.fixture(scope="session")
def table():
    """Return (X, y), where y sums a `who`-`what` interaction, a tag effect and a `size` slope."""
    rng = np.random.default_rng(0)
    who = rng.integers(30, size=4000)
    what = rng.integers(20, size=4000)
    size = rng.normal(50, 10, 4000)
    tags = [list(rng.choice(list("abc"), rng.integers(3), replace=False)) for _ in who]
    embeddings = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 20))
    y = (
        embeddings[who, what]
        + 0.3 * np.array([row_tags == ["a"] for row_tags in tags])
        + 0.03 * size
        + rng.normal(0, 0.1, 4000)
    )
    return pd.DataFrame({"who": who, "what": what.astype(str), "tags": tags, "size": size}), y


@pytest.fixture(scope="session")
def two_clusters():
    """Return purchases in which customer and product have equal parity, and the parity mask."""
    is_same_cluster = np.equal.outer(np.arange(200) % 2, np.arange(40) % 2)
    is_sampled = np.random.default_rng(0).random(is_same_cluster.shape) < 0.3
    return sparse.csr_array((is_same_cluster & is_sampled) * 1.0), is_same_cluster


@pytest.fixture(scope="session")
def unscaled():
    """Return unscaled age, spend and price columns, and a rating that depends on them."""
    X = np.random.default_rng(0).random((600, 3)) * [50, 5000, 200] + [18, 0, 0]
    return X, 1 + X[:, 0] / 70 + 3 * X[:, 1] * X[:, 2] / 1e6
