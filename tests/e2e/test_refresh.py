"""The current blocklist, stock and consent apply to the live lists, even if the run fails."""

from datetime import UTC, datetime, timedelta

import pytest

from support.histories import HEADER
from support.workspaces import get_last_run, read_lists, write_settings

PRODUCT_IDS = ["bun", "jam", "pie", "rye", "tea"]


@pytest.fixture
def today():
    """Return the date when the test starts, which may be later than that of its collection."""
    return datetime.now(UTC).date()


def build_log(day):
    rows = (
        f"{day} 00:00:01,c{n},{product},purchase,1,3,\n" for n, product in enumerate(PRODUCT_IDS)
    )
    return HEADER + "".join(rows)


def get_listed_products(shop):
    return set(read_lists(shop).product_id) | set(read_lists(shop, "fallback").product_id)


def format_blocklist_rule(product_id, today):
    return f'[[rules.blocks]]\nproducts = ["{product_id}"]\nsince = {today}\n'


def test_failed_run_removes_ineligible_products(cli, shop, today):
    write_settings(shop, format_blocklist_rule("bun", today))
    log = shop.write_file(build_log(today - timedelta(9)))
    cli("run", log, "--output", "lists.csv", cwd=shop.directory)
    assert get_listed_products(shop) == {"jam", "pie", "rye", "tea"}

    write_settings(shop, format_blocklist_rule("bun", today) + format_blocklist_rule("jam", today))
    result = cli("run", "--as-of", today, cwd=shop.directory, code=1)
    assert "no events in the 8 days" in result.stderr
    assert get_listed_products(shop) == {"pie", "rye", "tea"}

    invalid_log = shop.write_file(build_log("never"))
    stock = shop.write_file("sku,stock\npie,0\nrye,1\ntea,1\n")
    cli("run", invalid_log, "--stock", stock, cwd=shop.directory, code=1)
    assert get_listed_products(shop) == {"rye", "tea"}
    assert '"pie"' not in (shop.directory / "lists.csv").read_text()
    assert "failed" in cli("status", "--check", cwd=shop.directory, code=1).stdout

    cli("run", invalid_log, cwd=shop.directory, code=1)
    assert get_last_run(shop).publication is None  # nothing has changed


def test_failed_run_applies_withdrawn_consent(cli, shop, today):
    write_settings(shop, 'outputs.email = "../mailing.csv"\n')
    log = shop.write_file(build_log(today))
    customers = "id,newsletter\nc0,yes\nc1,{}\n"
    cli("run", log, "--customers", shop.write_file(customers.format("yes")), cwd=shop.directory)
    assert '"c1"' in (shop.directory / "mailing.csv").read_text()
    invalid_log = shop.write_file(build_log("never"))
    opt_out_file = shop.write_file(customers.format("no"))
    cli("run", invalid_log, "--customers", opt_out_file, cwd=shop.directory, code=1)
    assert '"c1"' not in (shop.directory / "mailing.csv").read_text()


def test_daytime_run_keeps_active_pin(cli, shop, today):
    write_settings(shop, f'[[rules.pins]]\nproduct = "tea"\nsince = {today}\nuntil = {today}\n')
    cli("run", shop.write_file(build_log(today)), cwd=shop.directory)
    fallback = read_lists(shop, "fallback")
    assert (fallback.product_id[0], fallback.as_of[0]) == ("tea", str(today + timedelta(1)))


def test_accept_overrides_one_check(cli, shop, today):
    customers = shop.write_file("id,newsletter\nc0,no\n")
    shop.ingest(build_log(today - timedelta(1)), customers=customers)
    write_settings(shop, "input.accept_lost_consent = true\n")
    arguments = ("ingest", "--customers", shop.write_file("id,age\nc0,30\n"), "--accept")
    stderr = cli(
        *arguments, "changes", "--accept", "lost-status", cwd=shop.directory, code=1
    ).stderr
    assert "--accept lost-consent" in stderr.splitlines()[-1]
    cli(*arguments, "lost-consent", cwd=shop.directory)
