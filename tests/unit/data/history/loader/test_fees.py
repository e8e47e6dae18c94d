import pandas as pd

from recsys.core.settings.schema import CatalogueSettings
from recsys.data.history.loader.fees import compute_fee_mask


def test_fee_mask_selects_only_fees():
    fees = {
        "POST": "POSTAGE",
        "M": "Manual",
        "X": "Acme commission",
        "90001": "Next Day Carriage",
        "SHIPPING": None,
    }
    products = {
        "90002": "Black carriage clock",
        "90003": "Bread maker manual",
        "PADS": "Cushion pads",
        "90004": "Coffee",
        "90005": None,
    }
    names = pd.Series(fees | products | {str(n): "Mug" for n in range(200)}, dtype="str")
    assert set(names.index[compute_fee_mask(names.index, names, CatalogueSettings())]) == set(fees)
    corrected = compute_fee_mask(
        names.index, names, CatalogueSettings(fees=["PADS"], not_fees=["M"])
    )
    assert set(names.index[corrected]) == set(fees) - {"M"} | {"PADS"}
