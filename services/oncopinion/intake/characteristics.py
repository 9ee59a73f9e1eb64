"""Stage, grade, receptors and the like, in one spelling, and with their conflicts shown."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from oncopinion.intake.findings import as_number
from oncopinion.intake.vocabulary import Vocabulary
from oncopinion.v1 import case_pb2 as pb


class Said(NamedTuple):
    """A value as a document gives it."""

    terms: Sequence[str] = ()  # Codes first, then words.
    number: float = math.nan
    comparator: str = ""
    unit: str = ""


class Value(NamedTuple):
    text: str
    number: float | None = None
    unit: str = ""


Reader = Callable[[Said], Value | None]

_BOUND = re.compile(
    r"(<=?|>=?|≤|≥|less than|greater than|more than|over|under)? ?(\d+(?:[.,]\d+)?) ?([a-z%/ ]*)",
    re.IGNORECASE,
)
_RESULT = Vocabulary(
    ("equivocal", "LA11885-3 42425007 LA11884-6 82334004", r"equivocal|borderline|indetermin"),
    (
        "",
        "",
        r"not (tested|performed|done|avail|deter)|pending|unknown|insufficient|cannot|no result",
    ),
    (
        "negative",
        "LA6577-6 260385009 LA9634-2 LA11883-8 260415000 2667000",
        r"negative|^neg$|absent|\bno(t|n)?\W?(amplif|detected|expres|overexp|stain)",
    ),
    (
        "positive",
        "LA6576-8 10828004 LA9633-4 LA11882-0 260373001 52101004",
        r"positive|^pos$|present|amplified|detected|overexpress",
    ),
)
_INSTABILITY = Vocabulary(
    ("indeterminate", "LA11884-6", r"indetermin|equivocal|cannot|inconclusive"),
    ("low", "LA26202-4", r"MSI.?L\b|\blow"),
    ("stable", "LA14122-8", r"\bMSS\b|(?<!un)(?<!in)stable|\bno(t|n)?\W(MSI.)?(high|detected|h\b)"),
    ("high", "LA26203-2", r"MSI.?H\b|\bhigh|unstable"),
)
_GRADE = Vocabulary(
    ("intermediate", "1286893008", r"intermediate|moderately"),
    ("high", "1155707008", r"\bhigh|poorly|undifferentiated"),
    ("low", "1155708003", r"\blow|well.differentiated"),
)
_STAGE_CODES = """
    1222605001=0 1222723001=I 1222724007=IA 1222725008=IA1 1222726009=IA2 1222727000=IA3
    1222728005=IB 1222729002=IB1 1222730007=IB2 1222731006=IC 1222765007=II 1222766008=IIA
    1222769001=IIB 1222770000=IIC 1222801008=III 1222802001=IIIA 1222805004=IIIB 1222806003=IIIC
    1222811001=IIID 1222837003=IV 1222838008=IVA 1222841004=IVB 1222842006=IVC 258219007=II
    258224005=III 261615002=IIB 261638004=IIIA 1228929004=T2 1228938002=T3 1228957006=T1
    1229852009=T2 1229859000=T3 1229864001=T4 58790005=T0 67673008=T2 1229967007=N0 1229973008=N1
    1229947003=N0 1229951001=N1 1229957002=N2 1229962001=N3 53623008=N1 46059003=N2 1229901006=M0
    1229916009=M1 30893008=M0
"""
_CODED = dict(pair.split("=") for pair in _STAGE_CODES.split())
_STAGE = re.compile(r"(?:^|\bstage\W*)([0-4]|IV|I{1,3}) ?([A-D][1-3]?|is)?(?![\w])", re.IGNORECASE)
_NUMERALS = ("0", "I", "II", "III", "IV")
_MILLIMETERS = {"mm": 1, "millimet": 1, "cm": 10, "centimet": 10}
_STAIN_SCORE = re.compile(r"(?<![\w.-])([1-3](?=\+)|(?:(?<=^)|(?<=[Ss]core ))[0-3]$)")
_STAIN_SCORES: dict[float, str] = {0: "negative", 1: "negative", 2: "equivocal", 3: "positive"}
_MOST_COMPARED = 50
_POSITIVE_PERCENT, _AMPLIFIED_RATIO = 1, 2


def _amount(said: Said) -> Said:
    """A string such as `less than 1.8` is a quantity too."""
    for term in said.terms if math.isnan(said.number) else ():
        # A bare long number is a code.
        if (found := _BOUND.fullmatch(term.strip())) and len(found[2]) < len("1000000"):
            sign = (found[1] or "").lower().replace("≤", "<=").replace("≥", ">=")
            worded = "<" if sign in ("less than", "under") else ">"
            return Said((), as_number(found[2]), worded if sign[:1].isalpha() else sign, found[3])
    return said


def quantity(unit: str, said: Said, scale: float = 1) -> Value | None:
    _, number, comparator, _ = _amount(said)
    if not 0 <= number < math.inf:
        return None
    number = round(number * scale, 2)
    return Value(f"{comparator}{number:g} {unit}".strip(), None if comparator else number, unit)


def _against(limit: float, said: Said) -> str | None:
    _, number, comparator, _ = said
    if number >= limit and not comparator.startswith("<"):
        return "positive"
    below = number < limit or (number == limit and comparator == "<")
    return "negative" if below and number >= 0 and not comparator.startswith(">") else None


def receptor(said: Said) -> Value | None:
    if (worded := _RESULT.find(said.terms)) is not None:
        return Value(worded) if worded else None
    return percent_of_cells(said) if "%" in _amount(said).unit else None


def percent_of_cells(said: Said) -> Value | None:
    """One percent is positive."""
    said = _amount(said)
    span = next(filter(None, (re.match(r"(\d+) ?- ?\d+ ?%", t) for t in said.terms)), None)
    said = Said((), float(span[1]), ">=") if span else said
    if result := _against(_POSITIVE_PERCENT, said):
        return Value(result, None if said.comparator else said.number, "% of cells")
    return Value(worded) if (worded := _RESULT.find(said.terms)) else None


def her2_stain(said: Said) -> Value | None:
    scores = {int(digit) for term in said.terms for digit in _STAIN_SCORE.findall(term)}
    score = scores.pop() if len(scores) == 1 else said.number
    scored = _STAIN_SCORES.get(score)
    worded = _RESULT.find(said.terms)
    return Value(result) if (result := scored if worded is None else worded) else None


def her2_ratio(said: Said) -> Value | None:
    result = _RESULT.find(said.terms) or _against(_AMPLIFIED_RATIO, _amount(said))
    return Value(result) if result else None


def instability(said: Said) -> Value | None:
    """A laboratory that only says `positive` has not said that it is high."""
    found = _INSTABILITY.find(said.terms) or _RESULT.find(said.terms)
    return Value({"negative": "stable"}.get(found, found)) if found else None


def burden(said: Said) -> Value | None:
    level = _GRADE.find(said.terms)
    return quantity("per Mb", said) or (Value(level) if level else None)


def stage(said: Said) -> Value | None:
    for term in said.terms:
        if found := _STAGE.search(_CODED.get(term, term).strip()):
            numeral = _NUMERALS[int(found[1])] if found[1].isdigit() else found[1].upper()
            return Value(numeral + (found[2] or "").upper().replace("IS", "is"))
    return None


def category(letter: str, said: Said) -> Value | None:
    pattern = rf"(?<![a-z0-9])[yr]?[cp]?{letter} ?(x|is|a|[0-4](?:mi|[a-d]\d?)?)(?![a-z0-9])"
    for term in said.terms:
        if found := re.search(pattern, _CODED.get(term, term), re.IGNORECASE):
            return Value(letter + found[1].lower().replace("x", "X"))
    return None


def grade(said: Said) -> Value | None:
    return numbered(r"\bG", 4, said) or (Value(w) if (w := _GRADE.find(said.terms)) else None)


def numbered(prefix: str, highest: int, said: Said) -> Value | None:
    pattern = rf"(?:^|{prefix}|\bgrade )([1-{highest}])(?![\d.+-])"
    found = (re.search(pattern, term, re.IGNORECASE) for term in (*said.terms, f"{said.number:g}"))
    return next((Value(one[1], int(one[1])) for one in found if one), None)


def grade_group(said: Said) -> Value | None:
    found = (re.search(r"group ([1-5])\b", term, re.IGNORECASE) for term in said.terms)
    return next((Value(one[1], int(one[1])) for one in found if one), None)


def gleason(said: Said) -> Value | None:
    found = (re.search(r"\b([1-5]) ?\+ ?([1-5])\b", term) for term in said.terms)
    return next(
        (Value(f"{one[1]}+{one[2]}", int(one[1]) + int(one[2])) for one in found if one), None
    )


def size(said: Said) -> Value | None:
    unit = _amount(said).unit.strip().lower()
    scale = next((mm for start, mm in _MILLIMETERS.items() if unit.startswith(start)), None)
    return quantity("mm", said, scale) if scale else None


count: Reader = partial(quantity, "")


def settle(found: Sequence[pb.Characteristic], notes: list[pb.Note]) -> list[pb.Characteristic]:
    """Of one name, cancer and date, the fuller value stands for a vaguer one. Others conflict."""
    together: defaultdict[tuple[str, ...], dict[str, pb.Characteristic]] = defaultdict(dict)
    for one in sorted(found, key=lambda one: (one.HasField("number"), one.source)):
        together[one.name, one.diagnosis, one.date][one.value] = one
    settled = []
    for (name, *_), by_value in together.items():
        # Several tumors may be measured on one day.
        comparable = name != "tumor size" and len(by_value) < _MOST_COMPARED
        fuller = [
            one
            for value, one in by_value.items()
            if not (comparable and any(_is_vaguer(value, other) for other in by_value))
        ]
        if len(fuller) > 1 and name != "tumor size":
            values = " and ".join(sorted(one.value for one in fuller)[:4])
            message = f"results of one date give {name} as {values}"
            notes.append(
                pb.Note(kind=pb.NOTE_KIND_CONFLICT, source=fuller[0].source, message=message)
            )
            for one in fuller:
                one.disputed = True
        settled += fuller
    settled.sort(key=lambda one: (one.date, one.diagnosis, one.value), reverse=True)
    return sorted(settled, key=lambda one: one.name.lower())


def _is_vaguer(value: str, other: str) -> bool:
    """`III` beside `IIIA`, `T1` beside `T1c`, or an equivocal stain beside a clear FISH."""
    if value == "equivocal":
        return other in ("positive", "negative")
    if (value, other) == ("positive", "high") or (
        value in ("high", "low") and other.endswith("Mb")
    ):
        return True
    return bool(re.fullmatch(re.escape(value) + r"([A-Da-d]\d?|mi|is)", other))


def agree(value: str, other: str) -> bool:
    return value == other or _is_vaguer(value, other) or _is_vaguer(other, value)
