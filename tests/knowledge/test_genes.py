import pytest

from oncopinion.knowledge.genes import gene_names
from oncopinion.knowledge.store import load_compiled
from tests.conftest import SHARED, run_cli


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("BRCA1", "BRCA1"),
        (" brca1 ", "BRCA1"),
        ("HGNC:1100", "BRCA1"),
        ("ENSG00000012048.23", "BRCA1"),
        ("MLL3", "KMT2C"),
        ("HER2", "ERBB2"),
        ("C11orf30", "EMSY"),
        ("MLL4", None),  # An alias of both KMT2B and KMT2D.
        ("NOT-A-GENE", None),
    ],
)
def test_names_resolve_to_approved_symbols(name, symbol):
    assert gene_names().by_name(name) == symbol


@pytest.mark.shared
def test_the_shipped_facts_are_what_the_command_compiles(tmp_path):
    done = run_cli(tmp_path, "knowledge", "compile", SHARED / "knowledge", "--out", tmp_path)

    assert done.returncode == 0, done.stderr
    for name in ("hgnc", "reactome"):
        assert load_compiled(name, tmp_path) == load_compiled(name)
