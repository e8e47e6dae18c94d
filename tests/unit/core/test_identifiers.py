import pandas as pd
import pytest

from recsys.core.identifiers import canonicalize_id
from recsys.data.history.id_lookup import canonicalize_ids


@pytest.mark.parametrize(
    ("raw_id", "expected"),
    [
        ("17850.0", "17850"),
        ("17850,0", "17850"),
        (" '17850\0", "17850"),
        ("17850.00", "17850.00"),
        ("v2.0", "v2.0"),
        ("007", "007"),
        ("Ann@Example.com ", "ann@example.com"),
        ("aB3x", "aB3x"),
    ],
)
def test_canonicalize_id_removes_artifacts(raw_id, expected):
    assert canonicalize_id(raw_id) == expected
    assert canonicalize_ids(pd.Series([raw_id]))[0] == expected
