"""The tables with which a reader looks up a list and applies a customer's restrictions."""

import json
from functools import reduce
from operator import and_, or_

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core import columns as c
from recsys.core.arrays import IntArray
from recsys.data.history import CustomerHistory, History
from recsys.data.history.id_lookup import canonicalize_ids, is_in
from recsys.data.history.identity import IdentityResolver
from recsys.data.history.loader.id_resolution import build_unambiguous_mapping, list_key_columns
from recsys.data.history.pairs import Pairs
from recsys.scoring.context import ScoringContext
from recsys.scoring.rules.restrictions import count_restriction_bits
from recsys.scoring.rules.rule_set import RuleSet
from recsys.scoring.rules.status_codes import EligibilityStatus


def build_shop_tables(context: ScoringContext, history: History) -> dict[str, pd.DataFrame]:
    """Return the shop-wide lookup tables: lists, aliases, customer keys and restrictions."""
    rows = [
        (name, named_list.definition.source, named_list.k, named_list.definition.per, value)
        for name, named_list in context.named_lists.items()
        for value in list[str | None](named_list.products_by_value) or [None]
    ]
    lists = pd.DataFrame(rows, columns=c.OUTPUT_TABLES["lists"][:5])
    tables = {"lists": lists.astype({"per": "str", c.FOR_VALUE: "str"})}
    tables["product_aliases"] = _build_product_aliases_table(history)
    identity = get_lookup_identity(context, history)
    keys = {c.KEY_DIGEST: identity.format_digests(), c.CUSTOMER_ID: identity.customer_ids}
    tables["customer_keys"] = pd.DataFrame(keys)
    return tables | _build_product_restriction_tables(context, history)


def get_lookup_identity(context: ScoringContext, history: History) -> IdentityResolver:
    """Return the resolver for lookups. Without restrictions, a shared key counts as unknown.

    With restrictions, a reader must know that it is shared, as the fallback may not suit its
    customers.
    """
    has_restrictions = context.shop_rules.has_restrictions(history)
    return (
        history.identity_resolver
        if has_restrictions
        else history.identity_resolver.drop_shared_keys()
    )


def build_customer_tables(
    context: ScoringContext, shard: CustomerHistory
) -> dict[str, pd.DataFrame]:
    """Return the lookup tables of `shard`: exclusions, restrictions and non-canonical ids."""
    tables = {}
    ids = pd.Series(shard.customers)
    excluded = context.shop_rules.find_eligible(shard).excluded_pairs
    is_for_sale = context.shop_rules.product_statuses != EligibilityStatus.NOT_FOR_SALE
    excluded = excluded.filter(is_for_sale[excluded.products])
    if len(excluded):
        tables["excluded_products"] = _build_excluded_products_table(
            context.shop_rules, shard, excluded
        )
    customer_bits = context.shop_rules.get_restriction_bits(shard)[0]
    if customer_bits.size:
        masks = _pack_bit_masks(customer_bits).set_axis(ids)
        tables["restricted_customers"] = _build_bit_mask_table(c.CUSTOMER_ID, masks)
    aliases = pd.DataFrame({"canonical_id": canonicalize_ids(ids), c.CUSTOMER_ID: ids})
    non_canonical = aliases[aliases.canonical_id != ids]
    if len(non_canonical):
        tables["spellings"] = non_canonical.reset_index(drop=True)
    return tables


def _build_excluded_products_table(
    rules: RuleSet, shard: CustomerHistory, excluded: Pairs
) -> pd.DataFrame:
    """Return each customer's `excluded` products and their representative ids, as JSON."""
    label_codes, labels = pd.factorize(shard.products.append(rules.representative_ids))
    codes_by_product = label_codes.astype(np.int32).reshape(2, -1).T.copy()
    by_product = Pairs.from_padded_unique(codes_by_product, len(labels))
    by_customer = (excluded.to_matrix() @ by_product.to_matrix()).tocsr().sorted_indices()
    encoded_labels = pa.array(map(json.dumps, labels), pa.string())
    lists = pa.ListArray.from_arrays(by_customer.indptr, encoded_labels.take(by_customer.indices))
    arrays = "[" + pc.binary_join(lists, ",").to_pandas() + "]"
    table = pd.DataFrame({c.CUSTOMER_ID: shard.customers, "product_ids": arrays})
    return table[excluded.row_lengths > 0].reset_index(drop=True)


def _build_product_aliases_table(history: History) -> pd.DataFrame:
    """Return the products file's unambiguous alternative keys, with their product ids."""
    frame = history.catalogue.frame
    ids = pd.Series(history.products)
    names = [
        name for name in list_key_columns(frame, c.PRODUCT_ID) if name not in (c.NAME, c.PARENT_ID)
    ]
    keys = pd.concat([ids[:0], *(frame[name].astype("str") for name in names)])
    ids_by_alias = build_unambiguous_mapping(
        keys.reset_index(drop=True), ids[keys.index].reset_index(drop=True)
    )
    ids_by_alias = ids_by_alias[~is_in(ids_by_alias.index, ids)]
    return pd.DataFrame({"alias": ids_by_alias.index, c.PRODUCT_ID: ids_by_alias.array})


def _build_product_restriction_tables(
    context: ScoringContext, history: History
) -> dict[str, pd.DataFrame]:
    rules = context.shop_rules
    customer_bits, product_bits = rules.get_restriction_bits(history)
    if not customer_bits.size:
        return {}
    store_mask = -1 << count_restriction_bits(history, rules.settings)

    def merge_variant_bits(variants: pd.Series) -> int:
        """Merge with OR for restrictions, and AND for stores: one stocked variant suffices."""
        return int(reduce(or_, variants) & ~store_mask | reduce(and_, variants) & store_mask)

    masks = _pack_bit_masks(product_bits).set_axis(history.products)
    is_represented = rules.is_eligible & (rules.representative_ids != history.products)
    variants = masks.set_axis(rules.representative_ids)[is_represented].groupby(level=0)
    parents = pd.Series(
        {parent: merge_variant_bits(bits) for parent, bits in variants}, dtype=object
    )
    products = pd.concat([masks[~masks.index.isin(parents.index)], parents])
    return {"restricted_products": _build_bit_mask_table(c.PRODUCT_ID, products)}


def _pack_bit_masks(rows: IntArray) -> pd.Series:
    """Convert each row of uint64 `rows` to one Python integer."""
    distinct, inverse = np.unique(rows, axis=0, return_inverse=True)
    masks = [int.from_bytes(row.astype("<u8").tobytes(), "little") for row in distinct]
    return pd.Series(masks, dtype=object).take(inverse)


def _build_bit_mask_table(key: str, masks: pd.Series) -> pd.DataFrame:
    nonzero = masks[masks != 0]
    return pd.DataFrame(
        {key: nonzero.index, "bits": [f"{mask:x}" for mask in nonzero]}, dtype="str"
    )
