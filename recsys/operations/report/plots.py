"""Matplotlib figures. They avoid pyplot, so they need no display and share no global state."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter


def plot_hit_curves(curves: dict[str, list[float]]) -> Figure:
    figure = Figure((9, 5.5), dpi=110, layout="constrained")
    axes = figure.subplots()
    for index, name in enumerate(sorted(curves, key=lambda name: -sum(curves[name]))):
        style = ["-", "--", ":"][index // 10 % 3]  # the colours repeat after ten
        axes.plot(np.arange(len(curves[name])) + 1, curves[name], style, label=name)
    axes.set(xlabel="List size", ylabel="Buyers with a hit", xlim=(1, None), ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def plot_field_pairs(pairs: pd.DataFrame) -> Figure:
    """Plot the importance of each pair of fields as a symmetric heat map."""
    triangle = pairs.pivot_table("importance", "first", "second")
    matrix = triangle.combine_first(triangle.T).sort_index().sort_index(axis=1)
    labels = [name.replace("$", r"\$") for name in matrix.columns]  # "$" would start mathtext
    size_inches = 3 + 0.35 * len(labels)
    figure = Figure((size_inches + 1, size_inches), dpi=110, layout="constrained")
    axes = figure.subplots()
    figure.colorbar(
        axes.imshow(matrix, cmap="Blues", vmin=0), label="Spread of the pair's term", shrink=0.7
    )
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
    axes.set_yticks(range(len(labels)), labels)
    axes.set_title("How much each pair of fields matters")
    return figure
