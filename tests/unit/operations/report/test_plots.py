import pandas as pd

from recsys.operations.report.plots import plot_field_pairs


def test_field_pair_heatmap_matches_labels():
    rows = [("who", "what", 1.0), ("who", "age", 2.0), ("age", "what", 3.0), ("zip", "what", 4.0)]
    axes = plot_field_pairs(pd.DataFrame(rows, columns=["first", "second", "importance"])).axes[0]
    column_labels = [label.get_text() for label in axes.get_xticklabels()]
    row_labels = [label.get_text() for label in axes.get_yticklabels()]
    image_values = axes.images[0].get_array()
    for first, second, importance in rows:
        assert image_values[row_labels.index(first), column_labels.index(second)] == importance
        assert image_values[row_labels.index(second), column_labels.index(first)] == importance
