"""Evaluate the estimators on MovieLens 100k (GroupLens): `python benchmarks/movielens.py`.

Where a method has a grid, its hyperparameters are selected on a validation split of the training
rows: a tenth of them, or a quarter of the users when the test set has only unseen users.
"""

import numpy as np
import pandas as pd
import shops
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from recsys import models
from recsys.kernels.threads import map_parallel, use_thread_count

ID_COLUMNS = ["user", "item"]
USER_ATTRIBUTES = ["age", "gender", "occupation"]
FIELDS = [*ID_COLUMNS, *USER_ATTRIBUTES, "genre"]


def load_ratings() -> pd.DataFrame:
    tables = shops.load_movielens()
    rows = tables.events.merge(tables.customers, "left").merge(tables.products, "left")
    rows = rows.rename(columns={"customer_id": "user", "product_id": "item"})
    return rows.assign(
        age=rows.age.astype(int) // 5, genre=rows.genres.str.split(), liked=rows.rating > 3
    )


class SegmentMeans:
    """k-means on the user's attributes, predicting the segment's mean rating of the item."""

    def __init__(self, **settings):
        self.segments = models.Segments(**settings)

    def fit(self, rows, ratings):
        users = rows.drop_duplicates("user")
        self.items = pd.Index(rows.item.unique())
        self.encoder = models.FieldEncoder().fit(self._select_attributes(users))
        self.segments.fit(self.encoder.transform(self._select_attributes(users)))
        coordinates = pd.Index(users.user).get_indexer(rows.user), self.items.get_indexer(rows.item)
        shape = len(users), len(self.items) + 1  # the last column is for unknown items
        self.means = self.segments.mean_ratings(
            sparse.csr_array((ratings.to_numpy(float), coordinates), shape)
        )
        return self

    def predict(self, rows):
        segments = self.segments.predict(self.encoder.transform(self._select_attributes(rows)))
        return self.means[segments, self.items.get_indexer(rows.item)]

    def _select_attributes(self, rows):
        return rows[USER_ATTRIBUTES].astype({"age": float})


def build_mf_grid(**settings):
    return [models.MatrixFactorization(l2=l2, **settings) for l2 in (3, 6, 9, 12, 16)]


def fit_and_predict(model, train, test):
    columns = ID_COLUMNS if isinstance(model, models.MatrixFactorization) else FIELDS
    if hasattr(model, "predict_proba"):
        return model.fit(train[columns], train.liked).predict_proba(test[columns])[:, 1]
    return model.fit(train[columns], train.rating).predict(test[columns]).clip(1, 5)


def evaluate_grid(grid, train, test, compute_error):
    """Select a model from `grid` by validation error. Return its test error and the model."""
    best_model = grid[0]
    if len(grid) > 1:
        validation = train.sample(frac=0.1, random_state=0)
        if not test.user.isin(train.user).any():
            validation = train[train.user.astype(int) % 5 == 1]
        fit_rows = train.drop(validation.index)

        def compute_validation_error(model):
            predictions = fit_and_predict(clone(model, safe=False), fit_rows, validation)
            return compute_error(validation, predictions)

        best_model = min(grid, key=compute_validation_error)
    model = clone(best_model, safe=False)
    return compute_error(test, fit_and_predict(model, train, test)), model


def compute_rmse(rows, predictions):
    return root_mean_squared_error(rows.rating, predictions)


def compute_negative_auc(rows, predictions):
    return -roc_auc_score(rows.liked, predictions)


def print_rmse(rows):
    folds = np.arange(len(rows)) // 20_000
    for name, grid in {
        "biased MF, ALS": build_mf_grid(),
        "biased MF, SGD": build_mf_grid(solver="sgd"),
        "MF without biases, ALS": build_mf_grid(biased=False),
        "FM": [models.FMRegressor(n_iter=300, n_draws=270)],
        "DeepFM": [models.DeepFMRegressor()],
    }.items():
        errors = map_parallel(
            lambda fold, grid=grid: evaluate_grid(
                grid, rows[folds != fold], rows[folds == fold], compute_rmse
            )[0],
            range(5),
        )
        print(f"RMSE  {name:26} {np.mean(errors):.4f}", flush=True)


def print_auc(rows):
    test_masks = [rows.groupby("user").cumcount() < 10, rows.user.astype(int) % 5 == 0]
    for name, grid in {
        "product mean": [SegmentMeans(n_segments=1)],
        "k-means": [SegmentMeans(n_segments=segment_count) for segment_count in (2, 5, 10, 20)],
        "k-means after PCA": [
            SegmentMeans(n_segments=segment_count, n_components=4)
            for segment_count in (2, 5, 10, 20)
        ],
        "biased MF, ALS": build_mf_grid(),
        "FM": [models.FMClassifier(n_factors=factor_count) for factor_count in (4, 8, 16)],
        "DeepFM": [models.DeepFMClassifier()],
        "categorical FM": [models.CategoricalFMClassifier()],
    }.items():
        (known_user_error, model), (unseen_user_error, _) = map_parallel(
            lambda is_test, grid=grid: evaluate_grid(
                grid, rows[~is_test], rows[is_test], compute_negative_auc
            ),
            test_masks,
        )
        aucs = f"ua {-known_user_error:.4f}  unseen users {-unseen_user_error:.4f}"
        print(f"AUC   {name:26} {aucs}", flush=True)
    print(model.field_pair_importance(rows[~test_masks[0]][FIELDS]).round(4).to_string())


if __name__ == "__main__":
    with use_thread_count(None):
        print_rmse(load_ratings())
        print_auc(load_ratings())
