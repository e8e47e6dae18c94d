"""A scoring run's outputs as tables, with the shop's ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import pandas as pd
import pyarrow as pa

from recsys.core import columns as c
from recsys.core.io.temporary_store import TemporaryStore
from recsys.core.settings.lists import ListSettings
from recsys.scoring.tables import list_tables


@dataclass
class ShardTables:
    """One shard's tables, which are on disk."""

    temporary_store: TemporaryStore
    shard_index: int
    row_counts: dict[str, int] = field(default_factory=dict)  # by table name
    customer_counts_by_arm: dict[str, int] = field(default_factory=dict)

    def write_table(self, name: str, table: pd.DataFrame | pa.Table) -> None:
        self.temporary_store.put(f"{self.shard_index}-{name}", table)
        self.row_counts[name] = len(table)

    def read_table(self, name: str) -> Any:
        return self.temporary_store.get(f"{self.shard_index}-{name}")


def get_explanation_table_name(arm: str) -> str:
    """Return the `ShardTables` name of `arm`'s explanations, which no list can have."""
    return f"explanations.{arm.encode().hex()}"


class RecommendationSet:
    """All tables of one day. Not a dataclass, as Prefect would traverse its fields."""

    def __init__(
        self,
        as_of: date,
        version: int,
        tables: dict[str, pd.DataFrame],
        lists: dict[str, ListSettings],
        scratch: TemporaryStore | None = None,
        *,
        shard_tables: Sequence[ShardTables] = (),
        explanation_metadata: dict[str, str] | None = None,
        is_latest: bool = False,
    ) -> None:
        self.as_of = as_of
        self.model_version = version
        self.shop_tables = tables  # keyed by table name
        self.list_definitions = lists  # each with `k` resolved
        # Holds the shards' tables, and files that are prepared before publication.
        self.temporary_store = scratch or TemporaryStore()
        self.shard_tables = shard_tables  # the per-customer tables
        self.explanation_metadata = explanation_metadata or {}  # JSON, by arm
        self.is_latest = is_latest  # built from all stored data, with no explicit cutoff

    def is_superseded_by(self, published: str | None) -> bool:
        """Return True if the live lists, dated `published`, are newer and should stay.

        A date more than two days ahead is treated as a typo.
        """
        max_date = date.today() + timedelta(2)  # no earlier than tomorrow, in any zone
        return not self.is_latest and str(self.as_of) < (published or "") <= str(max_date)

    @property
    def columns_by_table(self) -> dict[str, list[str]]:
        """The columns of each public output table."""
        return c.OUTPUT_TABLES | {
            name: list_tables.get_list_columns(definition)
            for name, definition in self.list_definitions.items()
        }

    def has_table(self, name: str) -> bool:
        """Return True if the table `name` exists. An empty table may be absent."""
        return name in self.shop_tables or any(
            name in shard.row_counts for shard in self.shard_tables
        )

    def count_rows(self, name: str) -> int:
        """Count the rows of the table `name`, over all shards."""
        if name in self.shop_tables:
            return len(self.shop_tables[name])
        return sum(shard.row_counts.get(name, 0) for shard in self.shard_tables)

    def iter_chunks(self, name: str) -> Iterator[pd.DataFrame]:
        """Yield the table `name` shard by shard: at least one chunk, even if it is empty."""
        columns = (self.columns_by_table | c.PRIVATE_OUTPUT_TABLES)[name]
        shards = [shard for shard in self.shard_tables if name in shard.row_counts]
        if name in self.shop_tables or not shards:
            yield self.shop_tables.get(name, pd.DataFrame(columns=columns))[columns]
            return
        for shard in [shard for shard in shards if shard.row_counts[name]] or shards[:1]:
            yield shard.read_table(name)[columns]

    def read_table(self, name: str) -> pd.DataFrame:
        """Read the whole table `name` into memory."""
        return list_tables.concatenate_frames(list(self.iter_chunks(name)))

    def count_customers(self, name: str) -> int:
        return sum(rows[c.CUSTOMER_ID].nunique() for rows in self.iter_chunks(name))

    def iter_explanations(self) -> Iterator[Iterator[pa.Table]]:
        """Yield, for each arm that has lists, an iterator over its shards' explanations."""
        for arm, metadata in self.explanation_metadata.items():
            if self.has_table(get_explanation_table_name(arm)):
                yield self._iter_arm_explanations(get_explanation_table_name(arm), metadata)

    def _iter_arm_explanations(self, name: str, metadata: str) -> Iterator[pa.Table]:
        for shard in self.shard_tables:
            if name in shard.row_counts:
                yield shard.read_table(name).replace_schema_metadata({"legend": metadata})

    @property
    def personal_list_names(self) -> list[str]:
        return [
            name for name, definition in self.list_definitions.items() if definition.is_personal
        ]

    @property
    def main_list_table(self) -> pd.DataFrame:
        return self.read_table(c.MAIN_LIST)

    @property
    def fallback_table(self) -> pd.DataFrame:
        return self.read_table("fallback")
