import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncopinion.knowledge.hgvs import parse_protein_change
from oncopinion.knowledge.nucleotides import parse_nucleotide_change
from oncopinion.v1 import case_pb2 as pb


@pytest.mark.parametrize(
    ("text", "short", "codon", "consequence"),
    [
        ("NP_004324.2:p.(Val600Glu)", "V600E", 600, "MISSENSE"),
        ("v600e", "V600E", 600, "MISSENSE"),
        ("p.VAL600GLU", "V600E", 600, "MISSENSE"),
        ("p.Gln590Ter", "Q590*", 590, "STOP_GAINED"),
        ("R213X", "R213*", 213, "STOP_GAINED"),
        ("p.Arg97ProfsTer23", "R97Pfs*23", 97, "FRAMESHIFT"),
        ("p.Glu746_Ala750del", "E746_A750del", 746, "INFRAME_INDEL"),
        ("p.Leu747_Pro753delinsSer", "L747_P753delinsS", 747, "INFRAME_INDEL"),
        ("p.X582_splice", "X582_splice", 582, "SPLICE_SITE"),
        ("p.Leu65Leu", "L65=", 65, "SYNONYMOUS"),
        ("p.Leu65%3D", "L65=", 65, "SYNONYMOUS"),
        ("p.Met1?", "M1?", 1, "START_LOST"),
        ("p.Ter453GlyextTer30", "*453Gext*30", 453, "STOP_LOST"),
    ],
)
def test_protein_changes_get_one_spelling(text, short, codon, consequence):
    expected = (short, codon, pb.Consequence.Value(f"CONSEQUENCE_{consequence}"))
    assert parse_protein_change(text) == expected


@pytest.mark.parametrize("text", ["", "p.?", "p.(=)", "unknown", "Exon 19 deletion", "rs113488022"])
def test_text_that_is_no_protein_change_gives_none(text):
    assert parse_protein_change(text) is None


@pytest.mark.parametrize(
    ("text", "codon", "consequence"),
    [
        ("NM_004333.4:c.1799T>A", 600, "UNSPECIFIED"),
        ("c.34G>T", 12, "UNSPECIFIED"),
        ("c.36T>C", 12, "UNSPECIFIED"),
        ("c.7900_7901delCA", 2634, "FRAMESHIFT"),
        ("c.5946del", 1982, "FRAMESHIFT"),
        ("c.5266dupC", 1756, "FRAMESHIFT"),
        ("c.2235_2249del15", 745, "INFRAME_INDEL"),
        ("c.2310_2311insGGT", 770, "INFRAME_INDEL"),
        ("c.1798_1799delinsAA", 600, "UNSPECIFIED"),
        ("c.375+1G>A", 0, "SPLICE_SITE"),
        ("c.376-2A>G", 0, "SPLICE_SITE"),
        ("c.375+40G>A", 0, "NON_CODING"),
        ("c.375+40_375+44del", 0, "NON_CODING"),
        ("c.2888-5_2890del", 0, "SPLICE_SITE"),
        ("c.*12A>G", 0, "NON_CODING"),
    ],
)
def test_coding_changes_give_codon_and_what_follows_from_their_length(text, codon, consequence):
    change = parse_nucleotide_change(text)
    assert (change.codon, pb.Consequence.Name(change.consequence)) == (
        codon,
        f"CONSEQUENCE_{consequence}",
    )


@given(st.integers(1, 5000), st.integers(1, 60))
def test_a_deletion_shifts_the_frame_unless_its_length_is_a_multiple_of_three(start, length):
    change = parse_nucleotide_change(f"c.{start}_{start + length - 1}del")
    assert (change.consequence == pb.CONSEQUENCE_FRAMESHIFT) == bool(length % 3)


@given(
    st.from_regex(
        r"p\.(Ala|Gly|Ter|V|R)[1-9][0-9]{0,3}(Glu|Ter|K|fs|del|=|ProfsTer4)", fullmatch=True
    )
)
def test_the_short_spelling_is_a_fixed_point(text):
    change = parse_protein_change(text)
    assert parse_protein_change(change.short) == change
