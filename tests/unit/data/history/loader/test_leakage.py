import numpy as np
import pandas as pd

from support.histories import build_history


def test_past_history_omits_leaking_attributes():
    rng = np.random.default_rng(0)
    ids = pd.Index([f"n{n}" for n in range(200)], name="id")
    log = pd.DataFrame({name: rng.choice(ids, 900) for name in ("user", "sku")})
    log["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(60, size=900), "D")

    def build_attributes(key):
        dates = log.groupby(key).date
        counts = dates.size().reindex(ids, fill_value=0)
        last_dates = dates.max().reindex(ids)
        columns = {"Total Spent": counts * 3, "x17": counts + rng.random(200), "seen": last_dates}
        columns |= {
            "club": np.where(counts > 6, "gold", "plain"),
            "flag": (last_dates > "2024-02-22") * 1,
        }
        columns |= {"colour": rng.choice(["red", "blue"], 200), "age": rng.integers(9, 90, 200)}
        return pd.DataFrame(columns | {"margin": rng.random(200)}).reset_index()

    products = build_attributes("sku")
    customers = build_attributes("user")
    history = build_history(log, products, customers, training={"constant_attributes": ["Margin"]})
    past = history.before(pd.Timestamp("2024-02-22").date())
    assert set(past.catalogue.fields) == {"colour", "age", "margin"}
    assert set(past.customer_attributes.fields) == {"colour", "age", "margin"}
    assert {"total_spent", "x17", "club", "flag"} <= set(history.customer_attributes.fields)
