import pytest

from oncopinion.platform.errors import ConfigurationError
from oncopinion_models.genomic.wiring import wire_pathways
from tests.models.conftest import GENES, HIERARCHY


def wired(genes=GENES, **options):
    return {p.id: (p.level, *p.children) for p in wire_pathways(HIERARCHY, genes, **options)}


def test_levels_and_skip_edges_follow_the_hierarchy():
    assert wired() == {
        "left": (1, "g0", "g1", "g2"),
        "lone": (1, "g4", "g5", "g6", "g7", "g8"),
        "right": (1, "g2", "g3"),
        "middle": (2, "g9", "left", "right"),
        "other": (2, "g4", "left"),
        "root": (3, "g10", "lone", "middle"),
    }


def test_a_parent_takes_over_the_genes_of_a_pathway_that_is_cut():
    assert wired(min_genes=3)["middle"] == (2, "g3", "g9", "left")
    assert wired(max_depth=1)["middle"] == (2, "g3", "g9", "left")  # `left` is 1 below `other`.


def test_an_excluded_branch_gives_its_genes_to_nobody():
    assert wired(exclude=["lone"])["root"] == (3, "g10", "middle")


def test_of_pathways_with_the_same_genes_the_most_specific_stays():
    assert wired(genes=["g0", "g1"]) == {"left": (1, "g0", "g1")}


def test_a_cycle_is_refused():
    loop = {name: {"name": name, "children": [other], "genes": []} for name, other in ("ab", "ba")}

    with pytest.raises(ConfigurationError, match="cycle"):
        wire_pathways(loop, [])
