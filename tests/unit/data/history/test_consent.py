import pytest

from support.histories import build_history, build_purchase_log

HEADER = "timestamp,customer_id,email,product_id,accepts_marketing,unsubscribed\n"


def get_consenting_ids(history):
    return history.customers[history.consents].tolist()


def build_log(*lines):
    """Build a CSV log from `lines` of (day, customer id, accepts_marketing, unsubscribed)."""
    return HEADER + "".join(
        f"2024-01-{day:02},{customer_id},ann@example.com,rye,{accepts},{unsubscribed}\n"
        for day, customer_id, accepts, unsubscribed in lines
    )


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([(1, "ann", "yes", "")], ["ann"]),
        ([(1, "ann", "", "no")], []),
        ([(1, "ann", "maybe", "")], []),
        ([(1, "ann", "no", ""), (2, "ann", "yes", "")], ["ann"]),
        ([(1, "ann", "yes", ""), (2, "ann", "", "")], ["ann"]),
        ([(1, "ann", "yes", ""), (2, "ann", "no", "")], []),
        ([(1, "ann", "no", ""), (1, "ann", "yes", "")], []),
        ([(1, "ann", "yes", ""), (2, "ann", "", "2024-01-02")], []),
        ([(1, "ann", "yes", ""), (2, "", "no", "")], []),  # as a guest, by e-mail
        ([(1, "ann", "yes", ""), (9, "ann", "no", "")], []),  # after the data cutoff
        ([(1, "ann", "no", ""), (9, "ann", "yes", "")], []),
    ],
)
def test_latest_logged_consent_applies(lines, expected):
    assert get_consenting_ids(build_history(build_log(*lines), as_of="2024-01-05")) == expected


def test_log_only_revokes_file_consent():
    log = build_log((1, "a", "yes", ""), (1, "b", "no", ""), (1, "c", "yes", ""), (1, "d", "", ""))
    history = build_history(log, customers="id,newsletter\na,no\nb,yes\nd,yes\n")
    assert get_consenting_ids(history) == ["d"]


def test_unknown_consent_counts_as_refusal():
    history = build_history(build_purchase_log(ann=["rye"]))
    assert (get_consenting_ids(history), history.is_consent_known) == ([], False)


def test_everyone_consents_keeps_refusals():
    log = build_log((1, "a", "", ""), (1, "b", "no", ""))
    assert get_consenting_ids(build_history(log, input={"everyone_consents": True})) == ["a"]
