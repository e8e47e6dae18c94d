"""The store's Parquet files, which are written once and carry a checksum in the manifest."""

import shutil
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from recsys.core.errors import CorruptFileError
from recsys.core.io.atomic_write import sync_file
from recsys.data.store.manifest import MANIFEST_FILE_NAME, FileRecord, Manifest
from recsys.data.store.schema import LINE_NUMBER, STORE_ROW_ID


def encode_parquet(rows: pa.Table, dictionary_columns: list[str], **options: object) -> bytes:
    """Encode `rows` as Parquet. `dictionary_columns` names the low-cardinality columns."""
    delta_columns = [
        field.name
        for field in rows.schema
        if field.name in (STORE_ROW_ID, LINE_NUMBER) or pa.types.is_timestamp(field.type)
    ]
    content = pa.BufferOutputStream()
    pq.write_table(
        rows,
        content,
        use_dictionary=[name for name in dictionary_columns if name not in delta_columns],
        column_encoding=dict.fromkeys(delta_columns, "DELTA_BINARY_PACKED"),
        write_statistics=False,
        **options,
    )
    return bytes(content.getvalue())


class StoreFiles:
    """The data files in a store's `directory`, and the `manifest` that lists them."""

    def __init__(self, directory: Path, manifest: Manifest) -> None:
        self.directory = directory
        self.manifest = manifest
        self._unflushed_paths: list[Path] = []
        self._file_counter = count()

    def __reduce__(self) -> tuple[type[StoreFiles], tuple[Path, Manifest]]:
        return StoreFiles, (self.directory, self.manifest)

    def has_valid_checksum(self, file: FileRecord) -> bool:
        path = self.directory / file.name
        return path.is_file() and zlib.crc32(path.read_bytes()) == file.checksum

    def read(self, file: FileRecord, columns: list[str] | None = None) -> pa.Table:
        return pq.ParquetFile(self.directory / file.name).read(columns, use_threads=False)

    def read_column_names(self, file: FileRecord) -> list[str]:
        return list(pq.read_schema(self.directory / file.name).names)

    def iter_batches(
        self, file: FileRecord, columns: list[str] | None = None
    ) -> Iterator[pa.Table]:
        with pq.ParquetFile(self.directory / file.name, pre_buffer=False) as parquet_file:
            yield from map(pa.table, parquet_file.iter_batches(columns=columns, use_threads=False))

    def check_integrity(self, file: FileRecord, hint: str) -> None:
        """Raise CorruptFileError with `hint` if `file` is missing or fails its checksum."""
        if not self.has_valid_checksum(file):
            raise CorruptFileError(self.directory / file.name, hint)

    def write(self, stem: str, content: bytes, row_count: int) -> FileRecord:
        """Write `content` to a new file and return its record, for the caller to list."""
        name = f"{stem}.{self.manifest.commit_count}-{next(self._file_counter)}.parquet"
        (self.directory / name).parent.mkdir(exist_ok=True)
        (self.directory / name).write_bytes(content)
        self._unflushed_paths.append(self.directory / name)
        return FileRecord(name=name, checksum=zlib.crc32(content), row_count=row_count)

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Commit the new files and the manifest's changes atomically when the context exits."""
        self.directory.mkdir(0o700, exist_ok=True)
        if not (self.directory / MANIFEST_FILE_NAME).exists():
            self.manifest.save(self.directory)
        self.manifest.commit_count += 1
        self.manifest.obsolete_directories = [
            pattern
            for pattern in self.manifest.obsolete_directories
            if any(self.directory.glob(pattern))
        ]
        yield
        with ThreadPoolExecutor(16) as executor:
            list(executor.map(sync_file, self._unflushed_paths))
        self._unflushed_paths.clear()
        self.manifest.save(self.directory)
        self._delete_unlisted_files()

    def _delete_unlisted_files(self) -> None:
        """Delete replaced files, and those that an interrupted run left."""
        listed_names = {file.name for file in self.manifest.list_files()}
        for subdirectory in ("sources", "events"):
            for path in self.directory.glob(f"{subdirectory}/*.parquet"):
                if f"{subdirectory}/{path.name}" not in listed_names:
                    path.unlink()
        for pattern in [*self.manifest.obsolete_directories, "spill"]:
            for directory in self.directory.glob(pattern):
                shutil.rmtree(directory, ignore_errors=True)
