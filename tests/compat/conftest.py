import pytest


@pytest.fixture(autouse=True)
def on_the_reference(private_home, tmp_path, monkeypatch):
    monkeypatch.setenv("YOLOCL_DEVICE", "reference")
    monkeypatch.chdir(tmp_path)
