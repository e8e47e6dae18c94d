"""Ablate each candidate source, feature group and sampler: `python benchmarks/ablation.py`.

For each shop, the ranker's network is trained on six windows and evaluated on the next three, at
other dates than judge.py uses. Each row is the change in NDCG@10 relative to the network alone.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import numpy as np
import pandas as pd
import shops
from harness import build_history

from recsys.core.settings.schema import Settings
from recsys.data.history.pairs import Pairs
from recsys.data.simulation.bakery import Bakery
from recsys.evaluation.metrics import compute_ranking_metrics
from recsys.evaluation.windows import LabelWindow, build_window
from recsys.kernels.threads import map_parallel, use_thread_count
from recsys.ranking.candidates import (
    DEFAULT_CANDIDATE_COUNTS,
    CandidateGenerator,
    resolve_candidate_sources,
)
from recsys.ranking.examples import build_examples, propose_candidates, sample_pairs
from recsys.ranking.features.builder import FeatureBuilder
from recsys.ranking.learners.boosting import fit_booster
from recsys.ranking.learners.mlp import fit_network
from recsys.ranking.training_set import TrainingSet
from recsys.recommenders.scores import Eligibility, TopK

FIRST_TEST_DATES = {
    "online-retail": date(2011, 10, 10),
    "complete-journey": date(2017, 10, 30),
    "tmall": date(2013, 7, 15),
    "amazon-beauty": date(2014, 5, 12),
    "amazon-sports": date(2014, 5, 12),
}
ABLATIONS = {
    "defaults": {},
    "another seed": {"seed": 1},
    "with the trees": {"tree_share": 0.3},
    "trees alone": {"tree_share": 1.0},
    **{f"no {name}": {"excluded_prefix": f"source.{name}."} for name in DEFAULT_CANDIDATE_COUNTS},
    **{
        f"no {group} features": {"excluded_prefix": f"{group}."}
        for group in ("product", "customer", "pair")
    },
    **{f"{sampler} negatives": {"sampler": sampler} for sampler in ("uniform", "hard")},
}
MAX_SHORT_HISTORY_PRODUCTS = 10
MAX_NEW_PRODUCT_AGE_DAYS = 28


@dataclass
class TestSet:
    """All the candidates of one window's buyers, with their features."""

    specs: dict
    feature_matrix: np.ndarray
    pairs: Pairs
    ground_truth_by_subset: dict[str, Pairs]

    @classmethod
    def from_window(cls, window: LabelWindow) -> TestSet:
        history = window.history
        buyer_indices = window.buyer_indices
        block = history.of(buyer_indices)
        ground_truth = window.get_ground_truth(buyer_indices)
        generator = CandidateGenerator.fit(resolve_candidate_sources(history.settings), history)
        eligibility = Eligibility.from_customers(history.on_offer, block, window.allow_repeats)
        candidates = generator.propose(block, eligibility)
        features = FeatureBuilder.fit(history, ()).build(candidates, candidates.pairs)
        product_counts = np.diff(history.strength(60).indptr)[buyer_indices]
        has_short_history = product_counts[ground_truth.row_indices] <= MAX_SHORT_HISTORY_PRODUCTS
        is_new_product = history.first_seen[ground_truth.products] <= MAX_NEW_PRODUCT_AGE_DAYS
        subsets = {
            "all": ground_truth,
            "little history": ground_truth.filter(has_short_history),
            "young products": ground_truth.filter(is_new_product),
        }
        feature_matrix = features.to_matrix(list(features.specs))
        return cls(features.specs, feature_matrix, candidates.pairs, subsets)


def compute_candidate_mask(examples, excluded_prefix: str) -> np.ndarray:
    """Mark the rows that remain candidates without the candidate source of `excluded_prefix`."""
    proposal_masks = {
        name: ~np.isnan(examples.feature_matrix[:, column])
        for column, name in enumerate(examples.specs)
        if name.endswith(".rank")
    }
    empty_mask = np.zeros(len(examples.feature_matrix), bool)
    is_from_excluded = proposal_masks.pop(f"{excluded_prefix}rank", empty_mask)
    return ~is_from_excluded | np.any(list(proposal_masks.values()), axis=0)


def build_training_set(window_examples, excluded_prefix: str) -> TrainingSet:
    """Stack `window_examples`, without the candidates and features of `excluded_prefix`."""
    windows = []
    for examples in window_examples:
        mask = compute_candidate_mask(examples, excluded_prefix)
        windows.append(
            replace(
                examples, feature_matrix=examples.feature_matrix[mask], labels=examples.labels[mask]
            )
        )
    varying_specs = {
        name: spec for examples in windows for name, spec in examples.varying_specs.items()
    }
    specs = {
        name: spec for name, spec in varying_specs.items() if not name.startswith(excluded_prefix)
    }
    return TrainingSet.from_consumed_examples(windows, specs, Path(gettempdir()))


def evaluate_ablation(
    examples_by_sampler,
    test_sets,
    excluded_prefix="nothing.",
    sampler="candidates",
    seed=0,
    tree_share=0.0,
) -> dict[str, float]:
    """Return the mean NDCG of each subset. `tree_share` is the trees' weight in the score."""
    settings = Settings(seed=seed)
    training_set = build_training_set(examples_by_sampler[sampler], excluded_prefix)
    network = fit_network(training_set, seed)
    booster = fit_booster(training_set, settings, 100) if tree_share else None
    results = []
    for test_set in test_sets:
        mask = compute_candidate_mask(test_set, excluded_prefix)
        columns = [list(test_set.specs).index(name) for name in training_set.specs]
        features = test_set.feature_matrix[:, columns]
        scores = (1 - tree_share) * network.predict_margins(
            network.input_layer.compute_preactivations(features)
        )
        if tree_share:
            scores += tree_share * booster.inplace_predict(features, predict_type="margin")
        lists = TopK.from_pairs(test_set.pairs.filter(mask), scores[mask], 10).product_indices
        results += [
            (subset, ndcg)
            for subset, ground_truth in test_set.ground_truth_by_subset.items()
            for ndcg in compute_ranking_metrics(lists, ground_truth)["ndcg"]
        ]
    return pd.DataFrame(results).groupby(0)[1].mean().to_dict()


def build_window_examples(window: LabelWindow, sampler: str):
    history = window.history.with_settings({"training": {"negatives": sampler}})
    candidates = propose_candidates(
        replace(window, history=history), resolve_candidate_sources(history.settings)
    )
    return build_examples(candidates, sample_pairs(candidates))


def run_ablations(
    tables, first_test_date: date, horizon_days: int, repeat_policies: list[bool]
) -> dict[str, pd.DataFrame]:
    """Return, for each task, a table of NDCG by ablation and subset."""
    step_days = max(7, horizon_days // 2)
    starts = [first_test_date + timedelta(step_days * index) for index in range(3)]
    starts += [first_test_date - timedelta(horizon_days + step_days * index) for index in range(6)]
    with TemporaryDirectory() as directory:
        history = build_history(tables, Path(directory), starts[2] + timedelta(horizon_days))
        history = history.with_settings({"horizon_days": horizon_days})
        window_histories = [history.before(start) for start in starts]
        results = {}
        for allow_repeats in repeat_policies:
            windows = [build_window(history, start, allow_repeats) for start in starts]
            for window, window_history in zip(windows, window_histories, strict=True):
                window.history = window_history  # both policies share the fitted candidate sources
            examples_by_sampler = {
                sampler: [build_window_examples(window, sampler) for window in windows[3:]]
                for sampler in ("candidates", "uniform", "hard")
            }
            results["all" if allow_repeats else "first"] = evaluate_ablations(
                examples_by_sampler, map_parallel(TestSet.from_window, windows[:3])
            )
    return results


def evaluate_ablations(examples_by_sampler, test_sets) -> pd.DataFrame:
    with use_thread_count(1), ThreadPoolExecutor(2) as pool:
        return pd.DataFrame(
            pool.map(
                lambda options: evaluate_ablation(examples_by_sampler, test_sets, **options),
                ABLATIONS.values(),
            ),
            list(ABLATIONS),
        )


def simulate_bakery_with_new_customers() -> Bakery:
    """Simulate customers who sign up on random days, so that many have attributes but no events."""
    bakery = Bakery(customer_count=2000)
    rng = np.random.default_rng(0)
    signup_times = pd.Timestamp(bakery.start_date) + pd.to_timedelta(
        rng.integers(-40, 84, 2000), "D"
    )
    event_signup_times = bakery.events.customer_id.map(
        pd.Series(signup_times, bakery.customers.customer_id)
    )
    bakery.events = bakery.events[~(bakery.events.timestamp < event_signup_times)]
    return bakery


def main() -> None:
    results = {}
    for name, first_test_date in FIRST_TEST_DATES.items():
        shop = shops.SHOPS[name]
        repeat_policies = [task == "all" for task in shop.tasks]
        for task, table in run_ablations(
            shop.load(), first_test_date, shop.horizon_days, repeat_policies
        ).items():
            results[f"{name} {task}"] = table
    summary = pd.DataFrame({name: table["all"] for name, table in results.items()})
    summary["mean"] = np.exp(np.log(summary).mean(axis=1))
    for subset in ("little history", "young products"):
        summary[subset] = pd.concat(
            [table[subset] for table in results.values() if subset in table], axis=1
        ).mean(axis=1)
    simulated = run_ablations(simulate_bakery_with_new_customers(), date(2026, 5, 11), 7, [True])[
        "all"
    ]
    summary["simulated, little history"] = simulated["little history"]
    print(summary.loc["defaults"].round(4).to_string())
    print((100 * (summary / summary.loc["defaults"] - 1)).round(1).to_csv(sep="|"))


if __name__ == "__main__":
    with use_thread_count(None):
        main()
