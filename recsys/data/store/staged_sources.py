"""The input of a commit."""

from dataclasses import dataclass

import pyarrow as pa

from recsys.core.columns import AttributeTableName
from recsys.data.store.manifest import SourceVersion
from recsys.data.store.raw_rows import StagedRawRows
from recsys.data.store.staging import StagedEvents


@dataclass(frozen=True)
class StagedSources:
    """New source versions and their rows. Large inputs are spooled to the staging directory."""

    versions: list[SourceVersion]
    events: StagedEvents
    raw_rows: list[StagedRawRows]  # the raw rows of `events`
    attribute_tables: dict[AttributeTableName, pa.Table]
    next_row_id: int  # the row id after the last of these events
    file_digests: dict[str, tuple[str, str]]  # as in the manifest
