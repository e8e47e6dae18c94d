"""A workspace whose champion depends on a text model."""

import pandas as pd

from support.shop import MINIMAL_TRAINING_TOML
from support.sparse_shop import fetch_text_model_files, simulate_tables


def test_removing_text_model_retrains_champion(shop, cli):
    model_directory = fetch_text_model_files()["tokenizer.json"].parent

    def get_versions_after_run(setting, *arguments):
        shop.workspace.settings_file.write_text(MINIMAL_TRAINING_TOML + setting)
        cli("run", *arguments, "--output", "lists.csv", cwd=shop.directory)
        return set(pd.read_csv(shop.directory / "lists.csv").model_version)

    events, products = map(shop.write_file, simulate_tables())
    setting = f'catalogue.text_model = "{model_directory}"'
    assert get_versions_after_run(setting, events, "--products", products) == {1}
    assert get_versions_after_run("") == {2}
