"""A plug-in with one ranker, trained on the bakery for all xdist workers, and training helpers.

The library is imported inside the functions, so that tests which do not train start quickly.
"""

from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from support.shared_directory import build_shared_directory


@contextmanager
def limit_network_steps():
    """Fit networks for their usual epochs only, in tests that do not measure accuracy.

    On a small table, the minimum step count otherwise takes two thirds of a training's time.
    """
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("recsys.ranking.learners.mlp._MIN_OPTIMIZER_STEPS", 0)
        yield


def train_and_evaluate(history, settings=None, transform_examples=None):
    """Return the fields of a TrainingEvaluation, with its `history` and `holdout`.

    `settings` replace those of `history`. `transform_examples` maps each WindowExamples before fitting.
    """
    from recsys.ranking.model_selection import evaluate_ranker
    from recsys.ranking.training import RankerTrainer

    trainer = RankerTrainer(replace(history, settings=settings) if settings else history)
    examples, holdout = trainer.collect_examples()
    if transform_examples:  # in the order in which they were built
        examples = [*map(transform_examples, examples[1:] + examples[:1])]
        examples = examples[-1:] + examples[:-1]
    evaluation = evaluate_ranker(trainer, trainer.fit_on_examples(examples, holdout), holdout)
    return SimpleNamespace(**vars(evaluation), history=trainer.history, holdout=holdout)


def register_evaluation(evaluation, registry):
    """Take a result of `train_and_evaluate` through the promotion gate, and return its version."""
    from recsys.operations.registry import tracking
    from recsys.scoring.list_metrics import compute_ndcg_by_list

    history = evaluation.history
    if registry.get_champion() and evaluation.holdout:
        list_ndcg = compute_ndcg_by_list(evaluation.challenger, evaluation.holdout.window)
        evaluation = SimpleNamespace(**vars(evaluation) | {"list_ndcg": list_ndcg})
    decision = tracking.decide_promotion(evaluation, history, evaluation.holdout, registry)
    return registry.register_version(
        tracking.log_training_run(evaluation, history, registry), history, decision
    )


@pytest.fixture(scope="session")
def bakery_evaluation(history, tmp_path_factory):
    """Return the result of `train_and_evaluate(history)`. Tests must not modify it."""
    from recsys.core import serialization
    from recsys.evaluation.backtest import BacktestResult
    from recsys.evaluation.windows import build_window
    from recsys.ranking.training import Holdout

    def save_evaluation(directory):
        fields = vars(train_and_evaluate(history))
        assert fields.pop("challenger") is fields["ranker"]
        del fields["history"], fields["holdout"]
        fields["results"] = {name: vars(result) for name, result in fields["results"].items()}
        serialization.save_object(fields, directory / "evaluation.npz")

    directory = build_shared_directory(tmp_path_factory, "trained-ranker", save_evaluation)
    saved = SimpleNamespace(
        **serialization.load_object(directory / "evaluation.npz"), history=history
    )
    saved.challenger = saved.ranker
    saved.results = {name: BacktestResult(**fields) for name, fields in saved.results.items()}
    window = build_window(history, saved.window_start, saved.ranker.repeats)
    saved.holdout = Holdout(window, saved.coverage)
    return saved


@pytest.fixture(scope="session")
def trained_ranker(bakery_evaluation):
    """Return the TrainedRanker of the `history` fixture."""
    return bakery_evaluation.ranker
