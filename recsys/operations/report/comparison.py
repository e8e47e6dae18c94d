"""Write the output files of a method comparison."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa

from recsys.core.io.csv_escaping import escape_formulas
from recsys.evaluation.comparison import MethodResult
from recsys.operations.report import plots


def write_comparison(
    output_directory: Path, standings: pd.DataFrame, results: dict[str, MethodResult]
) -> None:
    """Replace `output_directory` with the standings, plots and per-method reports."""
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir(parents=True, exist_ok=True)
    standings.to_csv(output_directory / "standings.csv", index=False)
    curves = {name: result.hit_rate_curve for name, result in results.items()}
    plots.plot_hit_curves(curves).savefig(output_directory / "hits.png")
    for method, result in results.items():
        for name, table in result.reports.items():
            stem = re.sub(r"\W", "_", method) + f".{name}"
            escaped_table = escape_formulas(pa.Table.from_pandas(table)).to_pandas()
            escaped_table.to_csv(output_directory / f"{stem}.csv", index=False)
            if name == "field_pairs" and len(table):
                plots.plot_field_pairs(table).savefig(output_directory / f"{stem}.png")
