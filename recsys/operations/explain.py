"""Explain one customer's published list. Reads only files, so it starts quickly."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import feather

from recsys.core import columns as c
from recsys.core.errors import RecsysError, translate_decode_errors
from recsys.core.identifiers import canonicalize_id, resolve_letter_case
from recsys.core.migrations.explanations import migrate_explanation_metadata
from recsys.core.settings.lists import ListKey, ListSettings
from recsys.core.settings.schema import Settings
from recsys.core.text import format_count
from recsys.core.workspace.paths import Workspace
from recsys.data.history.loader.resolved_ids import read_stored_events
from recsys.data.history.loader.source import HistorySource
from recsys.data.ingest.store_loader import open_store
from recsys.lookup import find_customer_ids, list_for
from recsys.scoring.rules.status_codes import (
    EXPLANATION_FIELDS,
    STATUS_DESCRIPTIONS,
    EligibilityStatus,
    get_explanation_column_name,
)

_MAIN_LIST_KEY: ListKey = (c.MAIN_LIST, None)
_CORRUPT_FILE_HINT = "`recsys score` makes it again."
_OWNERSHIP_EVENTS = ("purchase", "return", "rating")
_INTERACTIONS_SQL = """
    SELECT customer_id, product_id, event, count(*) AS event_count,
        max(timezone($zone, timestamp::TIMESTAMPTZ))::DATE AS last_date
    FROM stored_events WHERE customer_id IN $customers AND product_id IS NOT NULL
    GROUP BY ALL ORDER BY last_date DESC, product_id, event
"""


@dataclass(frozen=True)
class InteractionSummary:
    product_id: str
    product_name: str
    event: str
    event_count: int
    last_date: date

    @property
    def is_customer_action(self) -> bool:
        """Whether the customer initiated the event, which is false for an impression."""
        return self.event != c.IMPRESSION


@dataclass(frozen=True)
class CandidateExplanation:
    product_id: str
    product_name: str
    rank: int | None
    reason: str
    score: float | None
    status_text: str
    candidate_sources: list[str]
    attributions: dict[str, float]  # the features that add most to the log-odds


class _ExplanationFile:
    """The explanations file of one experiment arm.

    `metadata` is migrated using the row of `customer_ids`, which the file may not contain.
    """

    def __init__(self, path: Path, customer_ids: list[str]) -> None:
        self._path = path
        with translate_decode_errors(path, _CORRUPT_FILE_HINT):
            id_table = feather.read_table(path, [c.CUSTOMER_ID])
            self.customer_ids = id_table[c.CUSTOMER_ID]
            row = self.read_row(customer_ids)
            self.metadata = migrate_explanation_metadata(
                json.loads(id_table.schema.metadata[b"legend"]), row
            )
        self.has_customer = row is not None

    def read_row(self, customer_ids: list[str]) -> dict[str, Any] | None:
        """Return the row that has one of `customer_ids`, from `find_customer_ids`, or None."""
        row_indices = (
            pc.index(self.customer_ids, customer_id).as_py() for customer_id in customer_ids
        )
        row_index = max(row_indices, default=-1)
        with (
            translate_decode_errors(self._path, _CORRUPT_FILE_HINT),
            pa.memory_map(str(self._path)) as file,
        ):
            for batch_index, chunk in enumerate(self.customer_ids.chunks):
                if 0 <= row_index < len(chunk):
                    batch = pa.ipc.open_file(file).get_batch(batch_index)
                    return dict(batch[row_index : row_index + 1].to_pylist()[0])
                row_index -= len(chunk)
        return None


def _open_explanation_file(workspace: Workspace, customer_key: str) -> _ExplanationFile:
    """Open the explanations file that contains `customer_key`, or else the last file.

    If `customer_key` is empty, open the first file with personal lists instead.
    """
    if not (paths := workspace.list_explanation_files()):
        raise RecsysError(
            f"No customers' lists have been published in {workspace.root}.",
            code="no_published_lists",
            path=workspace.root,
        )
    customer_ids = find_customer_ids(customer_key, workspace.root) if customer_key else []
    for path in paths:
        file = _ExplanationFile(path, customer_ids)
        is_match = file.has_customer if customer_key else file.metadata["is_personal"]
        if is_match:
            break
    return file


def _resolve_list(lists: dict[str, Any], key: ListKey) -> tuple[ListKey, ListSettings]:
    """Check that `key` is a personal list in `lists`, and return its stored key and settings."""
    name, value = key
    if name not in lists:
        raise RecsysError(
            f"There is no list {name!r}. The lists are: {', '.join(lists)}.",
            code="unknown_list",
            list_name=name,
        )
    definition = ListSettings(**lists[name]["definition"])
    values = lists[name]["groups"]
    if not definition.is_personal:
        raise RecsysError(
            f"The list {name} is the same for everyone, and follows sales alone.",
            code="list_not_personal",
            list_name=name,
        )
    value = resolve_letter_case(value, values)
    if values and value not in values:
        raise RecsysError(
            f"The list {name} needs --value, with one of these:",
            ", ".join(values),
            code="list_value_required",
            list_name=name,
        )
    if not values and value is not None:
        raise RecsysError(
            f"The list {name} takes no --value", code="list_value_unexpected", list_name=name
        )
    return (name, value), definition


class ExplanationReader:
    """A reader of the explanations for the list `key`, in the experiment arm of `customer_key`."""

    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        key: ListKey = _MAIN_LIST_KEY,
        customer_key: str = "",
    ) -> None:
        self.workspace = workspace
        self.settings = settings
        self._file = _open_explanation_file(workspace, customer_key)
        self.customer_ids = self._file.customer_ids
        self.metadata = self._file.metadata
        self.as_of = date.fromisoformat(self.metadata["as_of"])
        self.product_index_by_id = {
            product_id: product_index
            for product_index, product_id in enumerate(self.metadata["products"])
        }
        self.list_key, self.list_definition = _resolve_list(self.metadata["lists"], key)
        self._list_metadata = self.metadata["lists"][self.list_key[0]]

    def read_interactions(self, customer_ids: list[str]) -> dict[str, list[InteractionSummary]]:
        """Return each customer's interactions before `as_of`, newest first."""
        store = open_store(self.workspace, self.settings)
        interactions: dict[str, list[InteractionSummary]] = {
            customer_id: [] for customer_id in customer_ids
        }
        with store.connect() as connection:
            has_renamed_ids = self.metadata["has_renamed_ids"]
            source = HistorySource.from_store(store)
            stored_events = read_stored_events(
                connection, source, self.settings, self.as_of, has_renamed_ids
            )
            connection.register("stored_events", stored_events)
            parameters = {"customers": customer_ids, "zone": self.settings.time_zone.key}
            rows = connection.execute(_INTERACTIONS_SQL, parameters).fetchall()
            for customer_id, product_id, event, event_count, last_date in rows:
                if product_id in self.product_index_by_id:
                    product_name = self._get_product_name(self.product_index_by_id[product_id])
                    interactions[customer_id].append(
                        InteractionSummary(product_id, product_name, event, event_count, last_date)
                    )
        return interactions

    def read_customer_row(self, customer_key: str) -> dict[str, Any]:
        """Return the explanation row of `customer_key`, with this list's fields unprefixed."""
        if not (customer_ids := find_customer_ids(customer_key, self.workspace.root)):
            raise RecsysError(
                "Several customers share that key, so it has no list. Give a customer's id.",
                code="shared_key",
            )
        if row := self._file.read_row(customer_ids):
            return row | {
                name: row[get_explanation_column_name(self.list_key, name)]
                for name in EXPLANATION_FIELDS
            }
        if list_for(customer_key, self.workspace.root):
            raise RecsysError(
                "That customer is not known, and gets the fallback list.", code="unknown_customer"
            )
        raise RecsysError(
            "That customer is in an external arm, and has no list here.", code="external_arm"
        )

    def iter_candidates(self, row: dict[str, Any]) -> Iterator[CandidateExplanation]:
        """Yield the listed products of `row` by rank, then the best unlisted candidates."""
        published_items = list_for(row[c.CUSTOMER_ID], self.workspace.root, "", *self.list_key)
        reasons = {item[c.PRODUCT_ID]: item[c.REASON] for item in published_items}
        pinned_ids = {
            item[c.PRODUCT_ID] for item in published_items if item[c.REASON_CODE] == "promoted"
        }
        ranks = {product_index: rank for rank, product_index in enumerate(row["products"], 1)}
        slots = {product_index: slot for slot, product_index in enumerate(row["considered"])}
        source_names = self.metadata["sources"]
        for product_index in ranks | slots:
            if product_index < 0:  # padding
                continue
            product_id = self.metadata["products"][product_index]
            rank = ranks.get(product_index)
            slot = slots.get(product_index)
            source_bits = 0 if slot is None else row["sources"][slot]
            if slot is not None:
                status_text = STATUS_DESCRIPTIONS[row["verdicts"][slot]]
            elif product_id in pinned_ids:
                status_text = STATUS_DESCRIPTIONS[EligibilityStatus.LISTED_IN_RESERVED_SLOT]
            else:
                status_text = "filled a gap"
            yield CandidateExplanation(
                product_id,
                self._get_product_name(product_index),
                rank,
                reasons.get(product_id, "") if rank else "",
                None if slot is None else row["considered_scores"][slot],
                status_text,
                [name for bit, name in enumerate(source_names) if source_bits >> bit & 1],
                self._get_attributions(row, rank) if rank else {},
            )

    def explain_absence(
        self, row: dict[str, Any], product_id: str, interactions: list[InteractionSummary]
    ) -> str:
        """Return the reason that `product_id` is not among the candidates in `row`."""
        product_index = self.product_index_by_id.get(product_id)
        if product_index is None:
            if product_id in self.metadata["parents"]:
                return "it is a parent, and a customer's list holds one of its variants"
            is_fee = product_id in self.metadata["fees"]
            return "it is classified as a fee" if is_fee else "no such product is known"
        if reason := self._find_ineligibility_reason(row, product_index):
            return reason
        group_indices = self.metadata["families"]
        variant_ids = {
            variant_id
            for variant_id, variant_index in self.product_index_by_id.items()
            if group_indices[variant_index] == group_indices[product_index]
        }
        variant_events = [summary for summary in interactions if summary.product_id in variant_ids]
        ownership_events = [
            summary for summary in variant_events if summary.event in _OWNERSHIP_EVENTS
        ]
        if ownership_events and not self._list_metadata["repeatable"][product_index]:
            return STATUS_DESCRIPTIONS[EligibilityStatus.ALREADY_PURCHASED]
        customer_id = row[c.CUSTOMER_ID]
        if reason := self._find_suppression_reason(customer_id, variant_ids, ownership_events):
            return reason
        return self._describe_low_rank(row, variant_events, bool(ownership_events))

    def _find_ineligibility_reason(self, row: dict[str, Any], product_index: int) -> str | None:
        """Return the reason if the list's rules or the customer's restrictions exclude it."""
        if status := self._list_metadata["standing"][product_index]:
            return STATUS_DESCRIPTIONS[status]
        list_value = self.list_key[1]
        if list_value and product_index not in self._list_metadata["groups"][list_value]:
            return f"it is not of {list_value}"
        bit_masks = zip(
            row.get("avoided", []), self.metadata["contents"][product_index], strict=True
        )
        if any(customer_bits & product_bits for customer_bits, product_bits in bit_masks):
            return STATUS_DESCRIPTIONS[EligibilityStatus.RESTRICTED]
        return None

    def _describe_low_rank(
        self, row: dict[str, Any], variant_events: list[InteractionSummary], has_purchased: bool
    ) -> str:
        """Explain the absence of an eligible product, given the customer's `variant_events`."""
        if not self.metadata["is_personal"]:
            return "the customer's arm of the experiment gets best-sellers"
        message = f"it is not among the {len(row['considered'])} best"
        if self.list_definition.source == "viewed":
            return f"{message} of what is like the product that they last viewed"
        if self.list_definition.repeats == "due":
            if not has_purchased:
                return "they have never bought it"
            return f"it is not due, or {message} of what is"
        last_action_date = max(
            (summary.last_date for summary in variant_events if summary.is_customer_action),
            default=date.min,
        )
        is_ignored = any(summary.last_date > last_action_date for summary in variant_events)
        if is_ignored and self.metadata["passed_over_weight"]:
            return f"{message} of their candidates; it has sunk, as it was shown and passed over"
        return f"{message} of the customer's candidates"

    def _find_suppression_reason(
        self, customer_id: str, variant_ids: set[str], ownership_events: list[InteractionSummary]
    ) -> str | None:
        """Return the reason if `pause_after_purchase_days` or rotation suppresses the product."""
        pause_days = self.list_definition.pause_after_purchase_days or 0
        for summary in ownership_events:
            if summary.event == "purchase" and (self.as_of - summary.last_date).days <= pause_days:
                pause = format_count(pause_days, "day")
                return f"it was bought on {summary.last_date}, and the list pauses for {pause}"
        list_name, list_value = self.list_key
        customer_filter = [(c.CUSTOMER_ID, "in", {customer_id, canonicalize_id(customer_id)})]
        effective_date = date.fromisoformat(self.metadata["effective_date"])
        for day in self.list_definition.list_rotation_days(effective_date):
            path = self.workspace.get_rotation_file(list_name, day)
            if not path.exists():
                continue
            with translate_decode_errors(path, "Delete it."):
                rows = pq.read_table(path, filters=customer_filter).to_pylist()
            if any(
                row[c.PRODUCT_ID] in variant_ids and row.get(c.FOR_VALUE) == list_value
                for row in rows
            ):
                return f"it was on this list on {day}, and the list rotates"
        return None

    def _get_product_name(self, product_index: int) -> str:
        return str(
            self.metadata["names"][product_index] or self.metadata["products"][product_index]
        )

    def _get_attributions(self, row: dict[str, Any], rank: int) -> dict[str, float]:
        """Return the positive feature attributions of the product at `rank`."""
        feature_count = len(row["features"]) // len(row["products"])
        rank_slice = slice((rank - 1) * feature_count, rank * feature_count)
        pairs = zip(row["features"][rank_slice], row["effects"][rank_slice], strict=True)
        return {
            self.metadata["features"][feature_index]: effect
            for feature_index, effect in pairs
            if effect > 0
        }
