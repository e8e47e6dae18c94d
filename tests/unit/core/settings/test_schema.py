import pytest

from recsys.core.errors import SettingsError
from recsys.core.settings.schema import Settings
from recsys.ranking.candidates import resolve_candidate_sources


@pytest.fixture
def settings_path(tmp_path):
    return tmp_path / "recsys.toml"


def test_load_precedence(settings_path, monkeypatch):
    settings_path.write_text(
        "\ufefftop_k = 1\nseed = 1\nhorizon_days = 1\n[training]\nwindows = 3\n"
    )
    monkeypatch.setenv("RECSYS_TOP_K", "2")
    monkeypatch.setenv("RECSYS_SEED", "2")
    monkeypatch.setenv("RECSYS_TRAINING__EVERY_DAYS", "2")
    settings = Settings.load(settings_path, top_k=3, seed=None)
    assert (settings.top_k, settings.seed, settings.horizon_days) == (3, 2, 1)
    assert (settings.training.windows, settings.training.every_days) == (3, 2)


@pytest.mark.parametrize(
    ("text", "expected_setting"),
    [
        ("topk = 3", "topk"),
        ("top_k = 0", "top_k"),
        ('time_zone = "Mars/Olympus"', "time_zone"),
        ("[methods.fm]\nfactor = 3", "methods.fm.factor"),
    ],
)
def test_load_names_invalid_setting(settings_path, text, expected_setting):
    settings_path.write_text(text + "\n")
    with pytest.raises(SettingsError) as caught:
        resolve_candidate_sources(Settings.load(settings_path))
    assert caught.value.setting == expected_setting
    assert expected_setting in str(caught.value)


def test_load_rejects_invalid_toml(settings_path):
    settings_path.write_text("top_k =\n")
    with pytest.raises(SettingsError) as caught:
        Settings.load(settings_path)
    assert (caught.value.code, caught.value.path) == ("invalid_toml", settings_path)
    assert "line 1" in str(caught.value)  # from the TOML parser


def test_unknown_candidate_source_is_rejected():
    with pytest.raises(SettingsError) as caught:
        resolve_candidate_sources(Settings(training={"sources": {"magic": 3}}))
    assert "magic" in str(caught.value)


def test_unknown_key_suggests_similar_key():
    with pytest.raises(SettingsError) as caught:
        Settings().copy_with_changes({"topk": 3})
    assert "top_k" in str(caught.value)


@pytest.mark.parametrize(
    ("text", "expected_fragment"),
    [
        ('top_k = "ten"', "top_k: it must be a valid integer, not 'ten'"),
        ('repeats = "never"', "not 'never'"),
        ('time_zone = "London"', "such as Europe/London"),
        ("[rules]\nextra_lists = true", "above the first [table]"),
    ],
)
def test_error_names_file_with_remedy(settings_path, text, expected_fragment):
    settings_path.write_text(text)
    with pytest.raises(SettingsError) as caught:
        Settings.load(settings_path)
    assert str(settings_path) in str(caught.value)
    assert expected_fragment in str(caught.value)


@pytest.mark.parametrize("key", ["outputs", "outputs.databse", "outputs.files"])
def test_error_omits_misplaced_secret(settings_path, key):
    settings_path.write_text(f'{key} = "postgresql://shop:secret@host/shop"')
    with pytest.raises(SettingsError) as caught:
        Settings.load(settings_path)
    assert "secret" not in str(caught.value).replace(str(settings_path), "")
