import pytest

from recsys.operations.monitoring import live_metrics
from recsys.recommenders.methods.buy_again import BuyAgain
from support.histories import build_history, build_purchase_log
from support.scoring import score_in_memory

EVENTS = build_purchase_log(ann=["rye"], bob=["pie"]) + "2024-01-08,ann,pie,purchase,,,\n"


def test_matured_sample_is_evaluated_once(workspace):
    def evaluate_lists(as_of):
        history = build_history(EVENTS, as_of=as_of, repeats="allow")
        return list(live_metrics.evaluate_matured_samples(history, history.settings, workspace))

    history = build_history(EVENTS, as_of="2024-01-02", repeats="allow")
    live_metrics.save_list_sample(
        score_in_memory(BuyAgain(), history), history, history.settings, workspace
    )
    assert not evaluate_lists("2024-01-08")
    [(day, scores)] = evaluate_lists("2024-01-09")
    assert day == history.as_of
    assert (scores["published"], scores["best_sellers"]) == (pytest.approx(0.6309, 1e-3), 1)
    assert not evaluate_lists("2024-01-09")
