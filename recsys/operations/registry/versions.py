"""The metadata of a model version, stored as MLflow tags."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Self

from recsys.core.memory import MIN_SAMPLE_EVENTS
from recsys.core.migrations.model_version_tags import migrate_tags
from recsys.core.settings.schema import Settings
from recsys.data.history import History
from recsys.operations.registry.promotion_gate import PromotionDecision
from recsys.ranking.candidates import get_required_text_model, resolve_candidate_sources
from recsys.ranking.trained_ranker import FEATURES_VERSION, RANKER_NAME
from recsys.recommenders.plugins import compute_plugin_digests

UNREGISTERED_VERSION = 0  # the version of a model that is trained for a backfill or a one-off run


@dataclass(frozen=True)
class LoggedModelInfo:
    """A model that has been logged, and is yet to be registered."""

    run_id: str
    model_uri: str
    method: str
    selection_reason: str


@dataclass(frozen=True)
class ModelVersionInfo:
    number: int
    model_uri: str
    method: str
    as_of: date
    horizon_days: int
    allows_repeats: bool
    config_digest: str  # digest of the other settings that shape a model
    event_count: int
    is_accepted: bool
    selection_reason: str
    previous_champion_number: int | None  # the champion before it
    hold_end_date: date | None  # if it was rolled back
    last_source_version: int  # the newest version in the store when it was trained
    withdrawn_source_count: int  # source versions withdrawn at training time
    features_version: int
    plugin_digests: dict[str, str]  # code digest by plug-in name
    text_model: str
    max_events: int | None  # `training.max_events` at training time

    @classmethod
    def from_tags(cls, number: int, uri: str, stored_tags: Mapping[str, str]) -> Self:
        tags = migrate_tags(stored_tags)
        return cls(
            number=number,
            model_uri=uri,
            method=tags["method"],
            as_of=date.fromisoformat(tags["as_of"]),
            horizon_days=int(tags["horizon_days"]),
            allows_repeats=tags["repeats"] == "allow",
            config_digest=tags["recipe"],
            event_count=int(tags["events"]),
            is_accepted=tags["verdict"] == "accepted",
            selection_reason=tags["why"],
            previous_champion_number=int(tags["replaced"]) if "replaced" in tags else None,
            hold_end_date=date.fromisoformat(tags["held_until"]) if "held_until" in tags else None,
            last_source_version=int(tags["last_source"]),
            withdrawn_source_count=int(tags["withdrawn_sources"]),
            features_version=int(tags["features_version"]),
            plugin_digests=json.loads(tags["plugins"]),
            text_model=tags["text_model"],
            max_events=int(tags["max_events"]) if tags["max_events"] else None,
        )

    def has_same_training_inputs(self, history: History, settings: Settings) -> bool:
        """Return True if training on `history` with `settings` would reproduce this version."""
        inputs = (history.as_of, int(history.event_counts.sum()), compute_config_digest(settings))
        has_same_inputs = (self.as_of, self.event_count, self.config_digest) == inputs
        is_compatible = not (
            self.uses_withdrawn_source(history) or self.get_feature_mismatch_reason(settings)
        )
        return has_same_inputs and self.has_same_objective(history, settings) and is_compatible

    def get_feature_mismatch_reason(self, settings: Settings) -> str | None:
        """Return the reason that `settings` cannot reproduce this version's features, or None."""
        if self.features_version != FEATURES_VERSION:
            return "was trained by another release, whose features had other meanings"
        if self.text_model not in ("", settings.catalogue.text_model):
            return f"needs catalogue.text_model = {self.text_model!r}"
        if self._has_different_sample_size(settings.training.max_events):
            setting = f"training.max_events {self.max_events or 'unset'}"
            return f"learned from a sample of another size, with {setting}"
        current_digests = compute_plugin_digests(settings)
        changed_plugins = [
            name
            for name, digest in self.plugin_digests.items()
            if current_digests.get(name) != digest
        ]
        if changed_plugins:
            return f"needs {changed_plugins[0]} with its earlier code, and named in the settings"
        return None

    def _has_different_sample_size(self, max_events: int | None) -> bool:
        """Return True if `max_events` changes the sample size, on which ranker features depend."""
        min_sample_size = min(limit or MIN_SAMPLE_EVENTS for limit in (self.max_events, max_events))
        return (
            self.method == RANKER_NAME
            and max_events != self.max_events
            and min_sample_size < self.event_count
        )

    def has_same_objective(self, history: History, settings: Settings) -> bool:
        """Return True if this version has the horizon and repeat policy of `settings`."""
        allows_repeats = history.allows_repeats(settings.training_repeat_policy)
        return (self.horizon_days, self.allows_repeats) == (settings.horizon_days, allows_repeats)

    def is_missing_repeats(self, history: History, settings: Settings) -> bool:
        """Return True if `settings` allow repeats and this ranker was trained without them.

        The reverse is valid: a ranker trained with repeats also scores first purchases.
        """
        needs_repeats = history.allows_repeats(settings.training_repeat_policy)
        return needs_repeats and self.method == RANKER_NAME and not self.allows_repeats

    def can_score(self, history: History, settings: Settings) -> bool:
        """Return False if `settings` need features or repeats that this version has not learned."""
        return not (
            self.get_feature_mismatch_reason(settings) or self.is_missing_repeats(history, settings)
        )

    def uses_withdrawn_source(self, history: History) -> bool:
        """Return True if a source version in the training data has since been withdrawn."""
        withdrawn_flags = [
            is_withdrawn
            for source_version, is_withdrawn in history.is_withdrawn.items()
            if source_version <= self.last_source_version
        ]
        return sum(withdrawn_flags) > self.withdrawn_source_count


def build_version_tags(
    logged_model: LoggedModelInfo, history: History, settings: Settings, decision: PromotionDecision
) -> dict[str, str]:
    """Build the MLflow tags that `ModelVersionInfo.from_tags` reads."""
    allows_repeats = history.allows_repeats(settings.training_repeat_policy)
    details = {
        "horizon_days": str(settings.horizon_days),
        "repeats": "allow" if allows_repeats else "exclude",
        "recipe": compute_config_digest(settings),
        "events": str(history.event_counts.sum()),
        "last_source": str(max(history.is_withdrawn, default=0)),
        "withdrawn_sources": str(sum(history.is_withdrawn.values())),
        "why": logged_model.selection_reason,
        "features_version": str(FEATURES_VERSION),
        "text_model": get_required_text_model(resolve_candidate_sources(settings), settings) or "",
        "max_events": str(settings.training.max_events or ""),
        "plugins": json.dumps(compute_plugin_digests(settings)),
    }
    return {
        "method": logged_model.method,
        "as_of": str(history.as_of),
        "verdict": "accepted" if decision.should_promote else "refused",
        "details": json.dumps(details),  # one tag, because many tags hide the alias in the UI
    }


def compute_config_digest(settings: Settings) -> str:
    """Return a digest of the settings that affect training. It is stored as `recipe`."""
    settings_json = settings.model_dump_json(
        include={"seed", "training", "methods", "catalogue", "currency"},
        exclude={"training": {"every_days", "max_drift"}},
        exclude_defaults=True,
    )
    return hashlib.sha256(settings_json.encode()).hexdigest()[:12]
