"""Decide whether two versions are exports of the same rows, or of different tills or pages."""

from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from recsys.core.errors import InputError
from recsys.data.store.manifest import Manifest, SourceVersion
from recsys.data.store.merge.merge_rule import MergeRule


class OverlapEvidence(NamedTuple):
    """What the versions at `older_rank` and `newer_rank` have in common."""

    older_rank: int
    newer_rank: int
    shared_order_count: int  # order ids that both have, outside their shared rows
    has_equal_line: bool
    has_equal_customer_line: bool
    has_reused_order_id: bool  # one id on different orders, in the period that both cover
    has_split_order: bool  # each version has a product of the order that the other lacks
    has_boundary_split: bool  # a split order at the start or end of both, as between pages
    has_moved_order: bool  # an order changed its customer, or a guest's order changed its time
    # Shared anonymous sales with no order id, if each version also has some that the other lacks.
    shared_guest_sale_count: int | None
    example_time: datetime | None


class Overlap(Enum):
    OVERLAPPING = auto()
    DISJOINT = auto()
    UNKNOWN = auto()


class AmbiguousOverlapError(InputError):
    """The data does not show whether one version corrects another or has separate sales."""

    def __init__(
        self, older: SourceVersion, newer: SourceVersion, example_time: datetime | None
    ) -> None:
        super().__init__(
            f"{newer.path} and {older.path} have similar sales, which may be corrections or "
            "second sales. Under [[input.merge]] in recsys.toml, set disjoint_files = false if "
            "the newer file corrects the older, or true if they are tills or parts of one export.",
            f"The first is dated {example_time} UTC.",
            code="ambiguous_overlap",
            path=newer.path,
            setting="input.merge.disjoint_files",
            older_path=older.path,
        )


def classify_overlap(
    evidence: OverlapEvidence,
    versions: list[SourceVersion],
    rules: list[MergeRule],
    manifest: Manifest,
) -> Overlap:
    """Classify a pair of versions by the rules in docs/store.md. The lists are in rank order."""
    older = versions[evidence.older_rank]
    newer = versions[evidence.newer_rank]
    older_rule = rules[evidence.older_rank]
    newer_rule = rules[evidence.newer_rank]
    disjoint_settings = (older_rule.disjoint_files, newer_rule.disjoint_files)
    if older.path == newer.path:
        return Overlap.OVERLAPPING
    if disjoint_settings != (None, None):
        return Overlap.DISJOINT if any(disjoint_settings) else Overlap.OVERLAPPING
    shared_count = manifest.count_shared_rows(older, newer)
    if evidence.has_reused_order_id and not shared_count and not evidence.has_equal_customer_line:
        return Overlap.DISJOINT
    if newer.has_complete_orders:
        return Overlap.OVERLAPPING
    has_common_line = bool(shared_count or evidence.has_equal_line)
    may_be_parts = evidence.has_boundary_split or older.commit_number == newer.commit_number
    if evidence.has_split_order and may_be_parts and not has_common_line:
        return Overlap.DISJOINT
    if evidence.has_split_order and older.commit_number == newer.commit_number:
        are_pages = evidence.shared_order_count == 1 and not shared_count
        return Overlap.DISJOINT if are_pages else Overlap.UNKNOWN
    is_ambiguous = (
        (evidence.has_split_order and has_common_line and newer_rule.mode == "append")
        or (evidence.has_moved_order and not has_common_line)
        or evidence.shared_guest_sale_count == shared_count
    )
    return Overlap.UNKNOWN if is_ambiguous else Overlap.OVERLAPPING
