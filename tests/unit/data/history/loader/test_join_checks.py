import pytest

from recsys.core.errors import InputError
from recsys.data.history.loader.join_checks import check_joins
from support.histories import build_history, build_purchase_log


@pytest.mark.parametrize(
    ("table", "code"), [("products", "products_do_not_join"), ("stock", "stock_does_not_join")]
)
def test_unjoinable_table_is_rejected(table, code):
    history = build_history(build_purchase_log(c="ab"), **{table: "id,stock\nx-a,0\nx-b,1\n"})
    with pytest.raises(InputError) as caught:
        check_joins(history)
    assert caught.value.code == code
    assert caught.value.detail == "Only the log has 'a', 'b'; only the file has 'x-a', 'x-b'."
