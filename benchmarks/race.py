"""Time two nightly runs against RecTools: `python benchmarks/race.py [--customers N] [--no-peer]`.

It times a first run, the next day's run and RecTools' two-stage model on one simulated shop. Times
are of whole processes, including start-up, after a small warm-up that fills the compile caches.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from big_shop import END_TIMESTAMP
from running import SOURCE_ARGUMENTS, UV_PATH, measure_process, measure_recsys, write_shop

FIRST_AS_OF = END_TIMESTAMP - pd.Timedelta(days=1)
PEER_SCRIPT = Path(__file__).resolve().with_name("peer_pipeline.py")
WARM_UP_CUSTOMER_COUNT = 2_000


def measure_runs(customer_count: int, with_peer: bool) -> dict[str, tuple[float, float]]:
    """Return the seconds and peak GB of each run."""
    run_arguments = [
        "run",
        "--horizon-days",
        7,
        "--workspace",
        "workspace",
        "--output",
        "lists.csv",
    ]
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_shop(directory, customer_count)
        results = {
            "first run": measure_recsys(
                directory, *run_arguments, *SOURCE_ARGUMENTS, "--as-of", FIRST_AS_OF.date()
            ),
            "next night": measure_recsys(
                directory, *run_arguments, "last-day.csv", "--as-of", END_TIMESTAMP.date()
            ),
        }
        if with_peer:
            command = [UV_PATH, "run", "--quiet", PEER_SCRIPT, "events.csv", "peer.csv"]
            results["RecTools"] = measure_process(directory, command)
    return results


def print_ratios(results: dict[str, tuple[float, float]]) -> None:
    first_seconds, gigabytes = results["first run"]
    next_seconds, _ = results["next night"]
    peer_seconds, peer_gigabytes = results["RecTools"]
    print(
        f"first run {peer_seconds / first_seconds:.2f}x, "
        f"next night {peer_seconds / next_seconds:.2f}x as fast as RecTools, "
        f"in 1/{peer_gigabytes / gigabytes:.1f} of its memory"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=100_000)
    parser.add_argument("--no-peer", dest="with_peer", action="store_false")
    options = parser.parse_args()
    measure_runs(WARM_UP_CUSTOMER_COUNT, options.with_peer)
    results = measure_runs(options.customers, options.with_peer)
    for name, (seconds, gigabytes) in results.items():
        print(f"{name:11} {seconds:7.1f} s {gigabytes:5.2f} GB")
    if options.with_peer:
        print_ratios(results)


if __name__ == "__main__":
    main()
