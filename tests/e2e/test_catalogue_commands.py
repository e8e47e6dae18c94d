"""Commands on files with unusual columns."""

import re


def test_uplift_reports_each_currency(cli, shop):
    rows = (
        f"2024-01-{day},u{n},a,{price}\n"
        for n in range(200)
        for day in ("01", "09")
        for price in ["£1" if n % 4 else "€1000"]
    )
    shop.ingest("date,user,sku,price\n" + "".join(rows))
    shop.workspace.settings_file.write_text("[holdout]\nshare = 0.5\nsince = 2024-01-05\n")
    stdout = cli("uplift", cwd=shop.directory).stdout
    [pounds], [euros] = (
        re.findall(rf"(?s)revenue in {name}.*?which has ([\d.]+)\.", stdout)
        for name in ("GBP", "EUR")
    )
    assert float(pounds) <= 1 and float(euros) > 100


def test_init_writes_column_placeholders(cli, shop):
    log = shop.write_file("Wann,Wer,Was\n2024-01-01,a,b\n")
    products = shop.write_file("Kennung,Farbe\nb,rot\n")
    stderr = cli("init", log, "--products", products, cwd=shop.directory, code=1).stderr
    assert "no timestamp and no product_id and no customer_id" in stderr
    assert "'Wann', 'Wer', 'Was'" in stderr and "'Kennung', 'Farbe'" in stderr
    text = shop.workspace.settings_file.read_text()
    for key, name in zip(
        ["timestamp", "product_id", "customer_id", "product_id"],
        ["Wann", "Was", "Wer", "Kennung"],
        strict=True,
    ):
        text = text.replace(f'# {key} = "..."', f'{key} = "{name}"', 1)
    shop.workspace.settings_file.write_text(text)
    assert "100% of events join" in cli("init", cwd=shop.directory).stdout
