"""Detect order lines that are postage, fees or adjustments rather than products."""

import re

import numpy as np
import pandas as pd

from recsys.core.arrays import BoolArray
from recsys.core.settings.schema import CatalogueSettings

_FEE_WORDS_TEXT = """adjust adjustment carriage charge charges commission coupon delivery deposit
    discount fee fees freight gratuity handling manual postage refund rounding samples shipping
    surcharge tax tip vat voucher envio frais livraison porto spedizione versand versandkosten
    verzendkosten"""
_QUALIFIER_WORDS_TEXT = """and bank card cash cod cost costs credit day de domestic express extra
    flat for free ground home insurance international local next of on order overnight packaging
    packing payment priority processing protection rate return sales same saturday service
    standard"""
_FEE_WORDS = set(_FEE_WORDS_TEXT.split())
_QUALIFIER_WORDS = set(_QUALIFIER_WORDS_TEXT.split())
_FEE_SUFFIX_WORDS = {"fee", "fees", "postage", "surcharge"}  # no product name ends with these
_RARE_ID_FORMAT_SHARE = 0.05


def compute_fee_mask(ids: pd.Index, names: pd.Series, settings: CatalogueSettings) -> BoolArray:
    """Return a mask of the `ids` that are fees. `settings.fees` and `not_fees` override it.

    A fee word is not sufficient: shops sell carriage clocks and user manuals. The name (or else the
    id) must also have only fee and qualifier words or a fee suffix, or the id a rare format.
    """
    id_formats = pd.Series(np.select([ids.str.match(r"\d"), ids.str.contains(r"\d\d")], [0, 1], 2))
    format_shares = id_formats.value_counts(normalize=True)
    is_rare_format = id_formats.map(format_shares).to_numpy() < _RARE_ID_FORMAT_SHARE
    labels = pd.Series(ids).str.cat(names.fillna("").to_numpy(), " ").str.lower()
    is_fee = np.zeros(len(ids), bool)
    for index in np.flatnonzero(labels.str.contains("|".join(_FEE_WORDS))):
        words = _split_words(ids[index] if pd.isna(names.iloc[index]) else names.iloc[index])
        is_fee_name = set(words) <= _FEE_WORDS | _QUALIFIER_WORDS or words[-1] in _FEE_SUFFIX_WORDS
        is_fee[index] = not _FEE_WORDS.isdisjoint(words) and (is_fee_name or is_rare_format[index])
    mask: BoolArray = (is_fee | ids.isin(settings.fees)) & ~ids.isin(settings.not_fees)
    return mask


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", text.lower())
