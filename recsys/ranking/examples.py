"""The stages from one window to its labelled rows: candidates, negative sampling and features.

Features come from before the window, and labels from inside it.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import compress

import numpy as np

from recsys.core.arrays import FloatArray, IntArray
from recsys.core.memory import BLOCK_SIZE
from recsys.data.history.pairs import Pairs
from recsys.evaluation.windows import LabelWindow
from recsys.kernels.threads import map_parallel, split_rows
from recsys.ranking import negative_sampling
from recsys.ranking.candidates import CandidateGenerator, Candidates, CandidateSource
from recsys.ranking.features.builder import FeatureBuilder
from recsys.ranking.features.columns import FeatureSpec
from recsys.ranking.features.custom import CustomFeature
from recsys.ranking.training_set import WindowExamples
from recsys.recommenders.scores import Eligibility


@dataclass(frozen=True, eq=False, repr=False)
class WindowCandidates:
    """The candidates of a window's buyers and, if there are few buyers, of its browsers."""

    window: LabelWindow
    blocks: list[Candidates]
    feature_builder: FeatureBuilder
    coverage: dict[str, float]  # recall of each candidate source, and of their "union"


@dataclass(frozen=True, eq=False, repr=False)
class SampledPairs:
    """The purchases and negatives of each block of a `WindowCandidates`."""

    pairs: tuple[Pairs, ...]
    labels: tuple[FloatArray, ...]


def propose_candidates(
    window: LabelWindow,
    sources: tuple[CandidateSource, ...],
    custom: tuple[CustomFeature, ...] = (),
) -> WindowCandidates:
    """Fit `sources` and the shop-wide features on `window.history`, and propose candidates."""
    history = window.history
    generator = CandidateGenerator.fit(sources, history)
    feature_builder = FeatureBuilder.fit(history, custom)
    history.clear_event_cache()  # blocks of customers work from their own events

    def propose_block(customer_indices: IntArray) -> Candidates:
        block = history.of(customer_indices)
        return generator.propose(
            block, Eligibility.from_customers(history.on_offer, block, window.allow_repeats)
        )

    blocks = map_parallel(
        propose_block,
        split_rows(np.union1d(window.sampled_buyers, window.sampled_browsers), BLOCK_SIZE),
    )
    return WindowCandidates(window, blocks, feature_builder, _compute_coverage(window, blocks))


def sample_pairs(candidates: WindowCandidates) -> SampledPairs:
    """Draw the negatives. The blocks share one generator, so they are processed in order."""
    window = candidates.window
    rng = candidates.window.create_rng()
    sampled = [
        negative_sampling.sample_labelled_pairs(block, window, rng) for block in candidates.blocks
    ]
    return SampledPairs(*zip(*sampled, strict=True))


def build_examples(candidates: WindowCandidates, sampled: SampledPairs) -> WindowExamples:
    """Compute the features of the `sampled` rows."""

    def build_block(index: int) -> tuple[dict[str, FeatureSpec], FloatArray, IntArray]:
        block = candidates.blocks[index]
        pairs = sampled.pairs[index]
        features = candidates.feature_builder.build(block, pairs)
        rows = np.ascontiguousarray(features.to_matrix(list(features.specs)))  # for XGBoost
        return features.specs, rows, block.customers.attribute_rows[pairs.row_indices]

    block_results = map_parallel(build_block, range(len(candidates.blocks)))
    specs, block_rows, block_customer_indices = zip(*block_results, strict=True)
    rows = np.concatenate(block_rows)
    return WindowExamples(
        window_start=candidates.window.start,
        specs=specs[0],
        feature_matrix=rows,
        labels=np.concatenate(sampled.labels),
        customer_indices=np.concatenate(block_customer_indices),
        product_indices=np.concatenate([pairs.products for pairs in sampled.pairs]),
        varying_specs=_select_varying_features(specs[0], rows),
        coverage=candidates.coverage,
    )


def _compute_coverage(window: LabelWindow, blocks: list[Candidates]) -> dict[str, float]:
    covered_counts: Counter[str] = Counter()
    for block in blocks:
        covered_counts.update(
            block.count_covered_purchases(window.get_ground_truth(block.customers.attribute_rows))
        )
    purchase_count = len(window.get_ground_truth(window.sampled_buyers))
    return {name: count / purchase_count for name, count in covered_counts.items()}


def _select_varying_features(
    specs: dict[str, FeatureSpec], rows: FloatArray
) -> dict[str, FeatureSpec]:
    is_varying = np.fmin.reduce(rows, initial=np.inf) < np.fmax.reduce(rows, initial=-np.inf)
    return dict(compress(specs.items(), is_varying))
