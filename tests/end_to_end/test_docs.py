"""What the manual says, held to the product."""

import re

from oncopinion.platform import errors
from oncopinion.platform.settings import Settings
from tests.conftest import ROOT

PAGES = {page.name: page.read_text() for page in (ROOT / "docs").glob("*.md")}


def test_the_python_example_runs(capsys, monkeypatch, server):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("ONCOPINION_HOME", str(server.home))

    exec(re.search(r"```python\n(.*?)```", PAGES["api.md"], re.DOTALL)[1], {})

    assert "R-HSA-" in capsys.readouterr().out


def test_every_setting_and_error_is_documented():
    reasons = errors._BY_REASON

    assert [
        name for name in Settings.model_fields if f"`{name}`" not in PAGES["operations.md"]
    ] == []
    assert [reason for reason in reasons if f"`{reason}`" not in PAGES["api.md"]] == []


def test_the_validation_table_is_the_shipped_cards(shipped):
    columns = ("answered", "accuracy", "calibration error", "set coverage")
    for name, figures in shipped.card.validation.items():
        if "calibration error" in figures:
            row = " | ".join(f"{figures[column].value:.3f}" for column in columns)
            assert f"| {name} | {row} |" in PAGES["tumor-origin.md"]
