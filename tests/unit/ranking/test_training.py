"""Which windows a training uses, and when it frees them. No ranker is fitted."""

import gc
import weakref
from datetime import timedelta
from functools import partial

import pandas as pd

from recsys.data.simulation.bakery import DEFAULT_END_DATE
from recsys.ranking.candidates import DEFAULT_CANDIDATE_COUNTS
from recsys.ranking.training import (
    RankerTrainer,
    process_window,
    process_window_starts,
    split_window_starts,
)
from support.histories import build_history, build_purchase_log

ONLY_BUY_AGAIN = dict.fromkeys(DEFAULT_CANDIDATE_COUNTS, False) | {"buy_again": 10}


def test_window_splits_do_not_overlap(history):
    trainer = RankerTrainer(history.with_settings({"horizon_days": 10}), ONLY_BUY_AGAIN)
    examples, holdout = trainer.collect_examples()
    starts = [window_examples.window_start for window_examples in examples]
    [validation_start], training_starts = split_window_starts(starts, holdout.window.start, 10)
    assert holdout.window.end == DEFAULT_END_DATE
    assert validation_start + timedelta(10) <= holdout.window.start
    assert len(training_starts) == 2
    assert all(start + timedelta(10) <= validation_start for start in training_starts)


def test_collect_examples_skips_windows_without_buyers(small_bakery):
    events = small_bakery.events
    week = (pd.Timestamp(DEFAULT_END_DATE) - events.timestamp).dt.days // 7
    history = build_history(events[~week.isin([0, 2])], as_of=DEFAULT_END_DATE)
    examples, holdout = RankerTrainer(history, ONLY_BUY_AGAIN).collect_examples()
    starts = [window_examples.window_start for window_examples in examples]
    assert [(DEFAULT_END_DATE - start).days for start in starts] == [14, 28]
    assert holdout.window.start == DEFAULT_END_DATE - timedelta(14)


def test_short_history_gives_no_ranker():
    trainer = RankerTrainer(build_history(build_purchase_log(ann=["rye"])))
    assert trainer.collect_examples() == ([], None)
    assert trainer.fit() is None


def test_windows_are_freed_sequentially(history):
    references = []

    def process_and_track(trainer, window):
        gc.collect()
        assert not any(reference() is not None for reference in references)
        examples = process_window(trainer, window)
        references.extend(map(weakref.ref, (window.history, examples.feature_matrix)))
        return examples

    trainer = RankerTrainer(history, ONLY_BUY_AGAIN)
    process_earlier = partial(process_window_starts, process=process_and_track)
    examples, holdout = trainer.collect_examples(process_and_track, process_earlier)
    assert len(references) == 8
    assert trainer.build_training_set(examples, holdout)
    assert [reference() for reference in references[-2:]] == [holdout.window.history, None]
