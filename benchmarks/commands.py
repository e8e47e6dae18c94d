"""Time each command on a small and a large shop: `python benchmarks/commands.py`.

The small shop is the demo's simulated bakery, and the large one is that of big_shop.py.
"""

import shutil
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd
from big_shop import END_TIMESTAMP
from running import SOURCE_ARGUMENTS, measure_recsys, write_shop

FAST_COMMANDS = ("--help", "status", "explain")


def measure_commands(
    directory: Path, sources: list[str], customer_id: str, end_date: date
) -> dict[str, float]:
    """Return the seconds of each command. A fast command gets the median of three runs."""
    commands = [
        ["--help"],
        ["init", *sources],
        ["ingest"],
        ["train"],
        ["score", "--output", "lists.csv"],
        ["status"],
        ["explain", customer_id],
        ["report"],
        ["uplift"],
        ["events"],
        ["backfill", "--from", end_date - timedelta(1), "--to", end_date],
        ["compare", "buy_again", "als", "fm"],
        ["tune", "als", "--trials", 3],
        ["forget", customer_id],
    ]
    (directory / "workspace").mkdir()
    holdout = f"holdout = {{ share = 0.1, since = {end_date - timedelta(14)} }}\n"
    (directory / "workspace/recsys.toml").write_text(holdout)
    seconds = {}
    for arguments in commands:
        name = arguments[0]
        repeat_count = 3 if name in FAST_COMMANDS else 1
        seconds[name] = median(
            measure_recsys(directory, *arguments)[0] for _ in range(repeat_count)
        )
    return seconds


def main(small_directory: Path, large_directory: Path) -> None:
    demo_seconds = [
        measure_recsys(small_directory, "demo", "--workspace", f"demo-{index}")[0]
        for index in range(6)
    ][1:]
    print(
        f"warm demo: median {median(demo_seconds):.1f} s, "
        f"from {min(demo_seconds):.1f} to {max(demo_seconds):.1f}"
    )
    shutil.copytree(
        small_directory / "demo-0/simulated-exports", small_directory, dirs_exist_ok=True
    )
    write_shop(large_directory)
    seconds = {
        "small": measure_commands(
            small_directory, ["logs", *SOURCE_ARGUMENTS[1:]], "C00017", datetime.now(UTC).date()
        ),
        "large": measure_commands(
            large_directory, SOURCE_ARGUMENTS, "c123", END_TIMESTAMP.date() - timedelta(1)
        ),
    }
    print(pd.DataFrame(seconds).round(2))


if __name__ == "__main__":
    with TemporaryDirectory() as small_directory, TemporaryDirectory() as large_directory:
        main(Path(small_directory), Path(large_directory))
