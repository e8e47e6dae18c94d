"""Ingest DataFrames into a temporary workspace, through the same pipeline as files."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from recsys.core.columns import TableName
from recsys.core.errors import InputError
from recsys.core.settings.schema import Settings
from recsys.core.text import format_count
from recsys.core.workspace.paths import Workspace
from recsys.data.ingest.column_mapping.matcher import HeaderMatcher
from recsys.data.ingest.errors import SettingRequiredError, add_source_to_errors
from recsys.data.ingest.pipeline import ingest_sources
from recsys.data.ingest.readers import dataframe as frame_format
from recsys.data.ingest.summary import IngestSummary
from recsys.data.validation.errors import RejectedSourceError
from recsys.data.validation.quarantine import QuarantineReport

_CALLER_STACK_LEVEL = 5  # of the code that called the public API
_KEYWORD_HINT = 'Give settings as keywords: [input.columns] is input={"columns": {...}}.'

FrameNames = dict[str, str]  # the path of a frame's temporary file -> the frame's display name


@contextmanager
def ingest_frames(
    frames: dict[TableName, pd.DataFrame],
    settings: Settings,
    as_of: date | None,
    ignored_warning_codes: Collection[str] = (),
) -> Iterator[Workspace]:
    """Yield a private workspace that holds `frames`, and remove it when the block ends.

    Errors and warnings name a frame and a row position in place of a file and a line.
    Quarantined rows are reported in one warning, since no quarantine file is left.
    """
    frames = {table: _convert_to_pandas(table, frame) for table, frame in frames.items()}
    # The store is temporary, and a saved model may read any column of the customers.
    keep_columns = list(map(str, frames.get("customers", ())))
    input_settings = settings.input.model_copy(update={"sql": None, "keep_columns": keep_columns})
    settings = settings.model_copy(update={"input": input_settings})
    with TemporaryDirectory(prefix="recsys-") as directory:
        workspace = Workspace(Path(directory).resolve())
        files = {table: workspace.root / f"{table}.parquet" for table in frames}
        frame_names = {str(file): f"the {table} frame" for table, file in files.items()}
        with _translate_input_errors(frame_names):
            _write_frames(frames, files, settings)
            sources = {table: [str(file)] for table, file in files.items()}
            summary = ingest_sources(
                workspace, settings, sources, as_of, should_write_data_docs=False
            )
            for message in _format_warnings(summary, frame_names, ignored_warning_codes):
                warnings.warn(message, stacklevel=_CALLER_STACK_LEVEL)
            if not summary.has_events:
                raise InputError(
                    "the frame contains no events.", code="no_events", path=files["events"]
                )
        yield workspace


def _convert_to_pandas(table: TableName, frame: object) -> pd.DataFrame:
    """Return `frame` as a pandas DataFrame, converting Arrow and polars tables."""
    converted = frame.to_pandas() if hasattr(frame, "to_pandas") else frame
    if not isinstance(converted, pd.DataFrame):
        raise TypeError(f"{table} must be a pandas DataFrame, not {type(frame).__name__}.")
    return converted


def _write_frames(
    frames: dict[TableName, pd.DataFrame], files: dict[TableName, Path], settings: Settings
) -> None:
    for table, file in files.items():
        with add_source_to_errors(file):
            frame_format.write_parquet(frames[table], file, HeaderMatcher(table, settings.input))


@contextmanager
def _translate_input_errors(frame_names: FrameNames) -> Iterator[None]:
    """Render an InputError for a caller who has no files and no terminal to show `detail`."""
    try:
        yield
    except InputError as error:
        if frame_name := frame_names.get(str(error.path)):
            error.path, error.context = frame_name, [frame_name]
        error.message = _format_error(error)
        if error.detail:
            error.add_note(error.detail)
        raise


def _format_error(error: InputError) -> str:
    if isinstance(error, SettingRequiredError):
        return f"{error.format_message('the settings')} {_KEYWORD_HINT}"
    if error.code == "too_many_bad_rows":
        values = error.values
        return (
            f"{values['bad_row_count']:,} of {values['row_count']:,} rows are bad. The commonest "
            f"cause, first {_format_row_location(values['line_number'])}: {values['cause']}."
        )
    return error.cause_message if isinstance(error, RejectedSourceError) else error.message


def _format_warnings(
    summary: IngestSummary, frame_names: FrameNames, ignored_codes: Collection[str]
) -> Iterator[str]:
    if message := _format_quarantine(summary.quarantine, frame_names):
        yield message
    for warning in summary.warnings:
        if warning.code not in ignored_codes:
            row_location = (
                _format_row_location(warning.line_number) if warning.line_number else None
            )
            yield warning.format(frame_names.get(str(warning.path)), row_location)


def _format_quarantine(quarantine: QuarantineReport, frame_names: FrameNames) -> str:
    """Return the count of each frame's quarantined rows, with their causes and first positions."""
    lines = []
    for source in quarantine.sources.values():
        frame_name = frame_names[str(source.path)]
        lines.append(
            f"{frame_name}: quarantined {source.bad_row_count:,} of "
            f"{format_count(source.row_count, 'row')}."
        )
        for cause in source.causes:
            positions = [line_number - 1 for line_number in cause.line_numbers]
            lines.append(f"  {cause.description}: {cause.row_count:,}, first at .iloc[{positions}]")
    return "\n".join(filter(None, [*lines, quarantine.describe_unknown_events()]))


def _format_row_location(line_number: int) -> str:
    return f"at .iloc[{line_number - 1}]"
