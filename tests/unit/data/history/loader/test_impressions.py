import numpy as np
import pytest

from recsys.data.history.pairs import Pairs
from recsys.ranking.features.impression_discount import compute_ignored_impressions
from support.feedback import build_feedback_log
from support.histories import build_history


def test_impressions_count_since_last_interest():
    impressions = [
        f"{day:02} 10:00,ann,,{sku},impression,,home,{rank}"
        for day in (1, 2, 3)
        for rank, sku in enumerate(["tee", "rye", "cap"], 1)
    ]
    log = build_feedback_log(
        *impressions, "02 11:00,ann,,rye,click,home.2", "01 09:00,ann,,pie,purchase"
    )
    history = build_history(log, "id,parent_id\ncap,\npie,\nrye,\ntee-m,tee\ntee-s,tee\n")
    pairs = Pairs.from_padded(np.arange(5, dtype=np.int32)[None], 5)
    latest = history.of([0])
    earlier = history.before("2024-01-02").of([0])
    assert compute_ignored_impressions(latest, pairs) == pytest.approx(
        [1.44, 0, 0.62, 2.88, 2.88], abs=0.02
    )
    assert compute_ignored_impressions(earlier, pairs) == pytest.approx(
        [0.49, 0, 0.62, 0.99, 0.99], abs=0.02
    )


def test_daily_impression_counts_until_expiry():
    impressions = [f"01 1{rank}:00,ann,,rye,impression,,home,{rank}" for rank in (7, 3, 5)]
    log = build_feedback_log(*impressions, "01 09:00,ann,,pie,purchase", "01 09:00,ann,,rye,view")
    assert build_history(log, as_of="2024-03-25").impressions.quantity.tolist() == [0.5]
    assert len(build_history(log, as_of="2024-03-26").impressions) == 0
