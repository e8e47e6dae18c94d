"""Record which files lists were written to, and for which day.

Erasure uses the manifest to find those files, publishing to keep an older run from overwriting a
newer one's, and ingestion to exclude them from the sources.
"""

import json
from datetime import date
from pathlib import Path

from recsys.core.errors import translate_decode_errors
from recsys.core.io.atomic_write import write_atomically
from recsys.core.io.object_storage import is_remote, resolve_path
from recsys.core.migrations.workspace_logs import migrate_output_manifest
from recsys.core.workspace.paths import Workspace


class OutputManifest:
    def __init__(self, workspace: Workspace) -> None:
        self._root = workspace.root.resolve()
        self._path = workspace.output_manifest_file
        # Maps a main file's key to its day, and a secondary file's key to its main file's key.
        self._entries: dict[str, str | None] = {}
        if self._path.exists():
            recovery_hint = "Delete it, and the files that lists were written to."
            with translate_decode_errors(self._path, recovery_hint):
                self._entries = migrate_output_manifest(json.loads(self._path.read_bytes()))

    def get_day(self, main_file: Path) -> str | None:
        """Return the ISO date of the lists in `main_file`, or None if it is missing or unknown."""
        return self._entries.get(self.get_key(main_file)) if main_file.exists() else None

    def record_files(self, day: date, main_file: Path, secondary_files: list[Path]) -> None:
        """Record files before they are written, and delete obsolete secondary files."""
        main_key = self.get_key(main_file)
        secondary_keys = set(map(self.get_key, secondary_files))
        previous_keys = [key for key, value in self._entries.items() if value == main_key]
        for key in previous_keys:
            if key not in secondary_keys:
                resolve_path(key, self._root).unlink(missing_ok=True)
                del self._entries[key]
        self._entries |= dict.fromkeys(secondary_keys, main_key) | {main_key: str(day)}
        with write_atomically(self._path) as temporary_path:
            temporary_path.write_text(json.dumps(self._entries, indent=1), encoding="utf-8")

    def list_files(self) -> list[Path]:
        """Return every recorded file, including those that no longer exist."""
        return [resolve_path(name, self._root) for name in self._entries]

    def get_key(self, file: Path) -> str:
        """Return the key of `file`, relative if it is inside the workspace, which may be moved."""
        if is_remote(file):
            return str(file)
        path = file.resolve()
        return str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)
