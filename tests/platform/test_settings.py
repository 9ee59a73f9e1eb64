import pytest

from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.settings import load_settings


@pytest.fixture
def settings_file(tmp_path, monkeypatch):
    monkeypatch.setenv("ONCOPINION_HOME", str(tmp_path))
    return tmp_path / "settings.toml"


def test_variables_win_over_the_file_in_the_home_folder(settings_file, monkeypatch):
    settings_file.write_text('device = "cpu"\nmax_batch_size = 4\n[assays.wes]\nexome = true')
    monkeypatch.setenv("ONCOPINION_MAX_BATCH_SIZE", "8")

    settings = load_settings()

    assert (settings.device, settings.max_batch_size, settings.assays["wes"].exome) == (
        "cpu",
        8,
        True,
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [('devise = "cpu"', "devise"), ("device = ", "cannot read"), ("[assays.x]", "give one of")],
)
def test_a_mistake_in_the_file_is_named(settings_file, text, cause):
    settings_file.write_text(text)

    with pytest.raises(ConfigurationError, match=cause):
        load_settings()


def test_a_misspelled_variable_is_named(monkeypatch):
    monkeypatch.setenv("ONCOPINION_DEVISE", "cuda")

    with pytest.raises(ConfigurationError, match="ONCOPINION_DEVISE"):
        load_settings()


def test_an_empty_home_variable_is_not_the_current_folder(monkeypatch):
    monkeypatch.setenv("ONCOPINION_HOME", "")

    assert load_settings().home.name == ".oncopinion"
