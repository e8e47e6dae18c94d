"""Resolution of object storage URLs."""

import pytest

from recsys.core.errors import SettingsError
from recsys.core.io.object_storage import resolve_path


def test_resolve_path_rejects_credentials():
    with pytest.raises(SettingsError) as caught:
        resolve_path("s3://key:secret@shop/logs")
    assert caught.value.code == "credentials_in_url"
    assert "secret" not in str(caught.value)


def test_gcs_url_requires_credentials(monkeypatch, tmp_path):
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    monkeypatch.delenv("NO_GCE_CHECK", raising=False)
    with pytest.raises(SettingsError, match="Set GOOGLE_APPLICATION_CREDENTIALS"):
        resolve_path("gs://shop/logs")
    (tmp_path / "application_default_credentials.json").write_text("{}")
    assert resolve_path("gs://shop/logs").storage_options == {"token": "google_default"}
