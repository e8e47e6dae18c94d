"""Compute reasons and feature attributions for a block's lists, once for each distinct pair."""

import numpy as np

from recsys.core.arrays import FloatArray, IntArray
from recsys.data.history import CustomerHistory
from recsys.data.history.pairs import Pairs
from recsys.kernels import top_k
from recsys.ranking.trained_ranker import RankerTopK
from recsys.recommenders.scores import TopK
from recsys.scoring.context import ScoringContext
from recsys.scoring.reasons import ReasonEvidence

_TOP_FEATURE_COUNT = 3  # stored for each listed product, for `recsys explain`


class FeatureAttributions:
    """Each listed pair's reason, and the features that raised its score most."""

    def __init__(
        self, context: ScoringContext, block: CustomerHistory, lists: list[tuple[Pairs, TopK]]
    ) -> None:
        """Explain `lists`, each given as its listed pairs and the top-k they were selected from."""
        empty_pairs = Pairs.create_empty(*block.shape)
        tops = [top for _, top in lists]
        self.pairs = pairs = Pairs.from_union([empty_pairs, *(listed for listed, _ in lists)])
        self._ranker_top = next((top for top in tops if isinstance(top, RankerTopK)), None)
        if self._ranker_top:
            attributions = self._ranker_top.compute_attributions(pairs)
            evidence = _build_evidence(self._ranker_top, pairs, attributions)
        else:
            attributions = np.zeros((len(pairs), 0), np.float32)
            proposed = Pairs.from_union([empty_pairs, *(top.pairs for top in tops)])
            evidence = ReasonEvidence({}, {context.recommender.name: pairs.is_in(proposed)})
        self.reason_codes = context.reason_selector.select_personal_reasons(pairs, block, evidence)
        self.top_feature_indices, self.top_attributions = _select_top_attributions(attributions)

    def compute_source_bits(self, pairs: Pairs) -> IntArray:
        """Return an int32 for each pair, with bit i set if candidate source i proposed it."""
        if not self._ranker_top:
            return np.zeros(len(pairs), np.int32)
        return self._ranker_top.candidates.compute_source_bits(pairs)


def _build_evidence(top: RankerTopK, pairs: Pairs, attributions: FloatArray) -> ReasonEvidence:
    """Sum `attributions` by feature group, or by candidate source if it has its own reason."""
    specs = top.ranker.attribution_specs.values()
    with_reason = [proposal for proposal in top.candidates.proposals if proposal.recommender.reason]
    proposed_masks = {
        proposal.recommender.name: pairs.is_in(proposal.top.pairs)
        for proposal in with_reason
        if proposal.top
    }
    keys = [
        spec.candidate_source if spec.candidate_source in proposed_masks else spec.group
        for spec in specs
    ]
    names, key_indices = np.unique(np.array(keys, str), return_inverse=True)
    sums = attributions @ np.eye(len(names), dtype=np.float32)[key_indices]
    return ReasonEvidence(dict(zip(names.tolist(), sums.T, strict=True)), proposed_masks)


def _select_top_attributions(attributions: FloatArray) -> tuple[IntArray, FloatArray]:
    pair_count, feature_count = attributions.shape
    feature_indices = np.arange(feature_count, dtype=np.int32)
    no_exclusions = Pairs.create_empty(pair_count, feature_count).sparsity_pattern
    top_indices, top_values = top_k.select_from_scores(
        attributions, feature_indices, no_exclusions, _TOP_FEATURE_COUNT
    )
    return top_indices.astype(np.int16), top_values
