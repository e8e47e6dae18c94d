from recsys.core import progress


def test_progress_is_silent_by_default(capsys):
    assert list(progress.iter_with_progress("ab", 2, "Letters")) == ["a", "b"]
    assert capsys.readouterr().err == ""


def test_enabled_progress_renders_bar(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TTY_INTERACTIVE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_display", None)  # restored after the test
    progress.enable_progress()
    for _ in progress.iter_with_progress("ab", 2, "[letters]"):
        progress._display.refresh()
    stderr = capsys.readouterr().err
    assert "[letters]" in stderr
    assert "50%" in stderr
