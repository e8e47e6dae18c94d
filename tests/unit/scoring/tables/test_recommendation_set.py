"""Which published lists a RecommendationSet may replace."""

from datetime import date

import pytest

from recsys.scoring.tables.recommendation_set import RecommendationSet


@pytest.mark.parametrize(
    ("published_date", "is_latest", "expected"),
    [
        (None, False, False),
        ("2024-01-02", False, False),
        ("2024-01-03", False, True),
        ("2024-01-03", True, False),
        ("2999-01-01", False, False),
    ],
)
def test_later_publication_supersedes_backdated_lists(published_date, is_latest, expected):
    recommendations = RecommendationSet(date(2024, 1, 2), 1, {}, {}, is_latest=is_latest)
    assert recommendations.is_superseded_by(published_date) is expected
