"""What the manual says, held to the product."""

import re
import tomllib

from oncopinion.platform import actions, errors
from oncopinion.platform.access import ROLES
from oncopinion.platform.settings import Settings
from tests.conftest import ROOT
from tests.fhir import read_documents
from tests.governance.test_access import MAY_CALL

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


def test_every_action_and_each_roles_rpcs_are_documented():
    rows = [
        re.findall("`(.*?)`", line) for line in PAGES["access.md"].splitlines() if "| `" in line
    ]

    assert [action for action in actions.ALL if f"`{action}`" not in PAGES["audit.md"]] == []
    for role in ROLES:
        stated = {name for row in rows if role in row for name in row if name not in ROLES}
        assert stated | {"ListModels"} == set(MAY_CALL[role].split())


def test_the_validation_table_is_the_shipped_cards(shipped):
    columns = ("answered", "accuracy", "calibration error", "set coverage")
    for name, figures in shipped.card.validation.items():
        if "calibration error" in figures:
            row = " | ".join(f"{figures[column].value:.3f}" for column in columns)
            assert f"| {name} | {row} |" in PAGES["tumor-origin.md"]


def test_the_examples_of_settings_are_valid():
    for page in (PAGES[name] for name in PAGES if name != "recipes.md"):
        for example in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
            assert Settings(**tomllib.loads(example)) != Settings()


def test_the_example_of_expression_is_read():
    example = re.search(r"```json\n(.*?)```", PAGES["intake.md"], re.DOTALL)[1]

    assert read_documents(example.encode()).expression.genes == ["ESR1"]


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for name, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists(), (page.name, name)
            if heading:
                titles = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
                assert heading in [
                    re.sub(r"[^\w ]", "", t).lower().replace(" ", "-") for t in titles
                ]


def test_the_ultrasound_table_is_the_shipped_cards(shipped_ultrasound):
    held_out = [
        shipped_ultrasound.card.validation[f"{n}, held out"] for n in ("breast_usg", "busi")
    ]
    rows = [line.split(" | ") for line in PAGES["breast-ultrasound.md"].splitlines()]
    stated = {row[0][2:]: row[2:] for row in rows if row[0][2:] in held_out[1]}

    assert len(stated) >= 10
    for measure, cells in stated.items():
        assert [cell[:5] for cell in cells] == [f"{one[measure].value:.3f}" for one in held_out]
