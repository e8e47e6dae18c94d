"""Online results (uplift and attribution), shown by `recsys uplift`, the report and MLflow."""

import re
from datetime import date

from recsys.core.stored_record import StoredRecord


class TreatmentEffect(StoredRecord):
    """An arm's effect on one metric per assigned customer, relative to the control."""

    arm: str
    metric: str  # conversion or revenue
    currency: str | None = None
    control_mean: float
    lift: float
    # These are None while an arm has too few buyers, or on a sample ratio mismatch.
    low: float | None = None
    high: float | None = None
    min_detectable_effect: float | None = None  # at 80% power, with the data so far
    conclusion: str = "inconclusive"


class UpliftResult(StoredRecord):
    name: str
    start: date
    end: date  # exclusive
    arm_sizes: dict[str, int]  # customers per arm, the control first
    is_sample_ratio_valid: bool
    effects: list[TreatmentEffect]


class FunnelCounts(StoredRecord):
    shown: int
    clicked: int
    bought: int
    revenue: float


class ListFunnelCounts(FunnelCounts):
    ranks: dict[int, FunnelCounts]


class AttributionResult(StoredRecord):
    """Impressions and clicks from `start` up to `end`, and the sales that followed those clicks."""

    start: date
    end: date
    window_days: int
    currency: str | None
    unconverted_currencies: list[str]  # currencies whose amounts are excluded
    lists: dict[str, ListFunnelCounts]  # the most clicked first


class OnlineResults(StoredRecord):
    attribution: AttributionResult | None = None
    uplift: UpliftResult | None = None

    def to_mlflow_metrics(self) -> dict[str, float]:
        """Flatten the results into metrics whose names are valid in MLflow."""
        metrics: dict[str, float] = {}
        if self.attribution:
            for list_name, list_counts in self.attribution.lists.items():
                list_prefix = "attributed/" + re.sub(r"\W+", "_", list_name)[:60]
                counts_by_prefix: dict[str, FunnelCounts] = {list_prefix: list_counts}
                for rank, counts in list_counts.ranks.items():
                    counts_by_prefix[f"{list_prefix}/rank_{rank}"] = counts
                for prefix, counts in counts_by_prefix.items():
                    for key in FunnelCounts.model_fields:
                        metrics[f"{prefix}/{key}"] = getattr(counts, key)
        if self.uplift:
            for effect in self.uplift.effects:
                metric_name = "_".join(filter(None, [effect.metric, effect.currency]))
                prefix = f"uplift/{self.uplift.name}_{self.uplift.start}/{effect.arm}/"
                prefix += re.sub(r"\W+", "_", metric_name)
                estimates = effect.model_dump(include={"lift", "low", "high"}, exclude_none=True)
                metrics |= {f"{prefix}/{key}": value for key, value in estimates.items()}
        return metrics
