"""`[[input.merge]]`: how a newer source version is merged with the stored rows."""

import glob
from pathlib import PurePath
from typing import Literal

from recsys.core.settings.base import Section

MergeMode = Literal["append", "upsert", "snapshot"]
MergeKey = Literal["row_id", "order", "line"]

SQL_SOURCE = "SQL query"  # the path of the versions that `[input.sql]` gives


class MergeSettings(Section):
    source: str = "**"  # a file, a directory, a glob or SQL_SOURCE
    mode: MergeMode | None = None
    key: MergeKey | None = None
    disjoint_files: bool | None = None  # files of different names never hold the same row

    def matches_path(self, path: str) -> bool:
        """Return True if `source` matches `path` or one of its parents.

        Paths are compared from the right, so the result survives a move of the shop's directory.
        """
        if self.source == "**":
            return True
        parts = [part for part in PurePath(self.source).parts if part not in ("..", "~")]
        patterns = PurePath("**", *parts), PurePath("**", *map(glob.escape, parts))
        candidates = [PurePath(path), *PurePath(path).parents]
        return any(
            candidate.full_match(pattern) for candidate in candidates for pattern in patterns
        )
