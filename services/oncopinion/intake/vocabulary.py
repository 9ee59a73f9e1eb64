"""Codes and words for what a variant is and does: Sequence Ontology, LOINC answers, plain text."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Generic, TypeVar

from oncopinion.v1 import case_pb2 as pb

T = TypeVar("T")


class Vocabulary(Generic[T]):
    """Meanings in order of precedence, each with its codes and a pattern for its words.

    The terms of one element come codes first, and a recognized code wins over any words.
    """

    def __init__(self, *entries: tuple[T, str, str]) -> None:
        self._meanings = [meaning for meaning, _, _ in entries]
        self._codes = {
            code: rank for rank, entry in enumerate(entries) for code in entry[1].split()
        }
        self._patterns = [re.compile(pattern or "(?!)", re.IGNORECASE) for _, _, pattern in entries]
        self._rank_of_words = lru_cache(maxsize=4096)(self._match_words)

    def find(self, terms: Iterable[str]) -> T | None:
        by_code = by_words = unknown = len(self._meanings)
        for term in terms:
            if term in self._codes:
                by_code = min(by_code, self._codes[term])
            elif by_code == unknown:
                by_words = min(by_words, self._rank_of_words(term[:200]))
        rank = by_code if by_code < unknown else by_words
        return self._meanings[rank] if rank < unknown else None

    def of_code(self, code: str) -> T | None:
        return self._meanings[self._codes[code]] if code in self._codes else None

    def _match_words(self, text: str) -> int:
        spaced = text.replace("_", " ")
        ranks = (rank for rank, pattern in enumerate(self._patterns) if pattern.search(spaced))
        return next(ranks, len(self._meanings))


SEXES = {
    **dict.fromkeys(("female", "f", "woman", "248152002"), pb.SEX_FEMALE),
    **dict.fromkeys(("male", "m", "man", "248153007"), pb.SEX_MALE),
}

STATUS = Vocabulary(
    (pb.VARIANT_STATUS_NO_CALL, "LA18198-4", r"no call|not (tested|performed|done)|fail"),
    (
        pb.VARIANT_STATUS_INDETERMINATE,
        "LA11884-6 LA11885-3 82334004 42425007",
        r"indetermin|equivocal|inconclusive",
    ),
    (
        pb.VARIANT_STATUS_ABSENT,
        "LA9634-2 LA6577-6 LA11883-8 260385009 260415000 2667000",
        r"absent|negative|\bno(t|ne)?\b|undetect|wild.?type|^(wt|nd|neg|n|false|0)$",
    ),
    (
        pb.VARIANT_STATUS_PRESENT,
        "LA9633-4 LA6576-8 LA11882-0 10828004 260373001 52101004",
        r"present|positive|detected",
    ),
)

ORIGIN = Vocabulary(
    (pb.VARIANT_ORIGIN_NOT_STATED, "LA18197-6", r"unknown|\bor\b"),
    (pb.VARIANT_ORIGIN_GERMLINE, "LA6683-2 LA18194-3 LA26807-0", r"germ.?line|constitutional"),
    (pb.VARIANT_ORIGIN_SOMATIC, "LA6684-0 LA18195-0", r"somatic"),
)

SIGNIFICANCE = Vocabulary(
    (pb.SIGNIFICANCE_UNCERTAIN, "LA26333-7", r"uncertain|unknown|conflicting|\bvus\b"),
    (pb.SIGNIFICANCE_LIKELY_PATHOGENIC, "LA26332-9", r"likely (patho|onco)genic"),
    (pb.SIGNIFICANCE_LIKELY_BENIGN, "LA26334-5", r"likely benign"),
    (pb.SIGNIFICANCE_BENIGN, "LA6675-8", r"benign|(non|not).?pathogenic"),
    (pb.SIGNIFICANCE_PATHOGENIC, "LA6668-3", r"(patho|onco)genic"),
)

CONSEQUENCE = Vocabulary(
    (
        pb.CONSEQUENCE_FRAMESHIFT,
        "SO:0001589 SO:0001909 SO:0001910 LA6694-9",
        r"(?<!non)(?<!non.)frame.?shift",
    ),
    (pb.CONSEQUENCE_STOP_GAINED, "SO:0001587 LA6699-8", r"stop.?gain|nonsense"),
    (
        pb.CONSEQUENCE_SPLICE_SITE,
        "SO:0001574 SO:0001575 SO:0001629",
        r"splice (site|acceptor|donor(?! (5th|region)))|skipping|^splic(e|ing)( region)?$",
    ),
    (pb.CONSEQUENCE_START_LOST, "SO:0002012 SO:0001582 LA6695-6", r"start (lost|site)"),
    (pb.CONSEQUENCE_STOP_LOST, "SO:0001578 LA6701-2", r"stop lost|nonstop"),
    (
        pb.CONSEQUENCE_INFRAME_INDEL,
        "SO:0001820 SO:0001821 SO:0001822",
        r"in.?frame|non.?frameshift",
    ),
    (pb.CONSEQUENCE_MISSENSE, "SO:0001583 LA6698-0", r"missense|non.?synonymous"),
    (
        pb.CONSEQUENCE_PROMOTER,
        "SO:0001631 SO:0001636 SO:0000167 SO:0001566",
        r"promoter|upstream|5'flank",
    ),
    (pb.CONSEQUENCE_SYNONYMOUS, "SO:0001819 LA6700-4", r"synonymous|silent"),
    (
        pb.CONSEQUENCE_NON_CODING,
        "SO:0001627 SO:0001623 SO:0001624 SO:0001632 SO:0001628",
        r"intron|UTR\b|downstream|intergenic|3'flank|^IGR$|^(linc)?RNA$|non.coding",
    ),
)

NEGATION = re.compile(
    r"wild.?type|(?<!dominant.)negative|\bfailed|^(wt|nd|neg)$|"
    r"\b(not?|non|none)\W+(\w+ )?(amplif|detected|mutat|fusion|rearr|tested|loss|gain|delet|found)",
    re.IGNORECASE,
)

# `deletion` and `duplication` name one base and a whole gene alike.
SHAPE = Vocabulary(
    (
        "fusion",
        "SO:0001565 SO:0001886 SO:0001882 SO:0002062 SO:0000199 SO:1000044",
        r"\bfusion|rearrange|translocation|intragenic|\w::\w",
    ),
    (
        "gain",
        "SO:0001742 SO:0001880 SO:0001889 SO:0001911 LA14033-7",
        r"amplifi|copy.?(number)?.?(gain|increase)|\bamp\b|(?<!stop.)\bgain\b(?!.of)",
    ),
    (
        "loss",
        "SO:0001743 SO:0001879 SO:0001893 SO:0001912 LA14034-5",
        r"copy.?(number)?.?(loss|decrease)|ablation|homdel|deepdel|"
        r"(?<!stop.)(?<!start.)\bloss\b(?!.of.(func|hetero))|"
        r"(deep|shallow|homozygous|hemizygous|gene) (deletion|loss)",
    ),
    ("copy number", "SO:0001019 SO:0001563", r"copy.?number|\bcn[va]\b"),
    ("deletion", "SO:0000159 LA6692-3", r"^(\S+ )?deletion$"),
    ("duplication", "SO:1000035 LA6686-5", r"^(\S+ )?duplication$"),
    (
        "small",
        "SO:0001483 SO:1000002 SO:1000008 SO:0002007 SO:1000032 SO:0000667 SO:0000694 "
        "LA6690-7 LA6687-3 LA6688-1 471281007",
        r"\b[sm]n[vp]\b|substitution|mutation|indel|delins|insertion|exon \d+ deletion",
    ),
)

COPY_NUMBER_HEIGHT = Vocabulary(
    (
        "low",
        "LA6706-1 LA6707-9",
        r"low.level|shallow|he(tero|mi)zygous|(single|one).copy|monoallelic|equivocal",
    ),
    (
        "high",
        "SO:0001880 SO:0001889 LA6705-3",
        r"amplifi|\bamp\b|high.level|\bdeep|homdel|homozygous|bi.?allelic|two.copy",
    ),
)

# A description of a test, an order or a specimen.
SPECIMEN = Vocabulary(
    (
        pb.SPECIMEN_KIND_PLASMA,
        "PLAS PPP PRP SER 119361006 119364003",
        r"plasma\b(?! cell)|serum|cell.free|\bc[ft]DNA|circulating|liquid(?!.based)|guardant",
    ),
    (
        pb.SPECIMEN_KIND_TUMOR,
        "",
        r"(tumou?r|FFPE|tissue)\W(normal|.*\b(and|with|matched|paired)\b.*(normal|blood|germline))|"
        r"blood or tissue|tissue or blood|somatic.*germline",
    ),
    (pb.SPECIMEN_KIND_BONE_MARROW, "MAR 119359002 396997002", r"marrow"),
    (
        pb.SPECIMEN_KIND_BLOOD,
        "BLD BLDV BLDA BLDC WB WBC 119297000 258580003 122555007 445295009",
        r"\bblood\b|buffy|leukocyte|\bPBMC",
    ),
    (
        pb.SPECIMEN_KIND_NORMAL,
        "SAL 119342007 258564008 258569003",
        r"saliva|buccal (swab|smear)|fibroblast|germline|"
        r"hereditary|\bnormal|benign|uninvolved|non.?(tumou?r|neoplastic)",
    ),
    (
        pb.SPECIMEN_KIND_TUMOR,
        "TUMOR 258435002",
        r"tumou?r|tissue|biopsy|FFPE|paraffin|resection|cytolog|metasta",
    ),
)
