"""Replay Online Retail's daily files: `python benchmarks/replay.py [WORKSPACE]`.

Each file is ingested separately, and none may be rejected, although the shop closes on Saturdays
and at Christmas. The last 60 days run the whole nightly flow, in this process.
"""

import logging
import sys
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from shops import open_online_retail_archive

from recsys.cli.bootstrap import start_flow_runtime
from recsys.core.settings.schema import Settings
from recsys.core.workspace.paths import Workspace
from recsys.core.workspace.run_log import RunLog
from recsys.data.ingest import pipeline

RUN_COUNT = 60


def ingest_file(path: Path, workspace: Workspace) -> int:
    """Ingest the events at `path`, and return the number of warnings."""
    return len(pipeline.ingest_sources(workspace, Settings(), {"events": [str(path)]}).warnings)


def measure_disk_usage(workspace: Workspace) -> pd.Series:
    """Return the megabytes of each top-level entry of `workspace`."""
    paths = [path for path in workspace.root.rglob("*") if path.is_file()]
    top_level_names = [path.relative_to(workspace.root).parts[0] for path in paths]
    return pd.Series([path.stat().st_size / 1e6 for path in paths]).groupby(top_level_names).sum()


def print_summary(workspace: Workspace) -> None:
    """Print the promotion decisions, the live NDCG and the median run durations."""
    runs = RunLog(workspace).runs[::-1]
    for run in runs:
        if run.training:
            print(run.as_of, f"drift {run.drift_score or 0:.2f}", run.training.promotion_summary)
    ndcg_by_day = {day: scores for run in runs for day, scores in run.live_ndcg.items()}
    live_ndcg = pd.DataFrame(ndcg_by_day).T
    best_baseline_ndcg = live_ndcg.drop(columns="published").max(axis=1)
    win_count = (live_ndcg.published > best_baseline_ndcg).sum()
    mean_ndcg = live_ndcg.mean().round(4).to_dict()
    print(f"live NDCG {mean_ndcg}; ahead on {win_count} of {len(live_ndcg)} days")
    for has_training in (False, True):
        seconds = pd.Series(
            [run.duration_seconds for run in runs if bool(run.training) == has_training]
        )
        print(f"{len(seconds)} nights, training {has_training}: median {seconds.median():.1f} s")


def replay_files(paths_by_day: dict[date, Path], directory: Path) -> None:
    with start_flow_runtime(directory) as root:
        from recsys.flows.nightly import nightly
    logging.getLogger("recsys").setLevel(logging.WARNING)
    workspace = Workspace(root)
    sizes = {}
    days = [max(paths_by_day) - timedelta(days_ago) for days_ago in reversed(range(RUN_COUNT))]
    warning_count = sum(
        ingest_file(path, workspace) for day, path in paths_by_day.items() if day < days[0]
    )
    for run_number, day in enumerate(days, 1):
        nightly(
            root,
            [str(paths_by_day[day])] if day in paths_by_day else None,
            as_of=day + timedelta(1),
        )
        if run_number in (1, RUN_COUNT // 2, RUN_COUNT):
            sizes[f"MB, night {run_number}"] = measure_disk_usage(workspace)
    warning_count += sum(len(run.warnings) for run in RunLog(workspace).runs)
    print(f"{len(paths_by_day)} files, none refused, {warning_count} warnings")
    print_summary(workspace)
    print(pd.DataFrame(sizes).round(1))


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        with open_online_retail_archive() as archive:
            archive.extractall(temporary_directory, filter="data")
        paths_by_day = {
            date.fromisoformat(path.stem): path
            for path in sorted(Path(temporary_directory).glob("*/*.csv"))
        }
        replay_files(
            paths_by_day,
            Path(sys.argv[1] if len(sys.argv) > 1 else f"{temporary_directory}/workspace"),
        )
