"""Stage, grade, receptors and the like, each in one spelling.

Words are taken only if the whole of their first clause is understood, since `no amplification
detected` holds `detected`.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from oncopinion.intake import vocabulary
from oncopinion.intake.findings import as_number
from oncopinion.v1 import case_pb2 as pb


class Said(NamedTuple):
    """A value as a document gives it."""

    codes: Sequence[str] = ()
    words: Sequence[str] = ()
    number: float = math.nan
    comparator: str = ""
    unit: str = ""


class Value(NamedTuple):
    text: str
    number: float | None = None
    unit: str = ""


Reader = Callable[[Said], Value | None]

_LONGEST_TEXT = 200
_SIGNS = {"<=": "≤", ">=": "≥", "<": "less than|under", ">": "greater than|more than|over"}
_AMOUNT = re.compile(r"([<>]=?)? ?(\d+(?:[.,]\d+)?) ?([a-z%/ ]*)")
_FILLER = re.compile(
    r"\b(her.?2|neu|erbb2|er|pg?r|o?estrogen|progesterone|receptors?|gene|nuclear|protein|ihc|f?ish|"
    r"microsatellite|msi?|tmb|status|result|score|histologic(al)?|grade|by|for|of|is|in|evidence|"
    r"cells|tumou?r|(weak|moderate|strong)(ly)?)\b|[<>]?\d+(-\d+)? ?[%+]|[^a-z0-9]"
)
_NOUN = "(amplification|staining|(over)?expression)"
_FOUND = "(amplified|detected|present|(over)?expressed|seen|identified)"
_SIGN = f"({_NOUN}|{_FOUND})"
_NOT = "(no|not|non|none|negative)"
_RESULTS = {
    "equivocal": "equivocal|borderline|indeterminate",
    "negative": "neg|absent|un(amplified|detected)|"
    f"({_SIGN} )?{_NOT}( {_SIGN})+|({_SIGN} )?negative",
    "positive": f"(low )?({_NOUN} )?(pos|positive|{_FOUND})( {_SIGN})*",
}
_INSTABILITY = {
    "high": "(instability )?(h|high|unstable)( instability)?( detected| positive)?",
    "low": "(instability )?(l|low)",
    "stable": f"mss|s|stable|negative|{_NOT}( instability)?( detected)?|instability not detected",
    "not high": f"{_NOT} (h|high)( detected)?|(h|high) (not detected|negative)",
    "indeterminate": "indeterminate|equivocal|inconclusive",
    "positive": "positive|detected",
}
_LEVELS = {
    "high": "h|high|poorly differentiated|undifferentiated",
    "intermediate": "intermediate|moderately differentiated",
    "low": "l|low|well differentiated",
}
_CLAUSES = re.compile(r"[(;]|,(?!\d)| - ")
_DENIAL = re.compile(rf"\b{_NOT}\b|absent|undetected")
_PERCENT = r"(<=?|>=?)? ?(\d+(?:[.,]\d+)?)(?: ?- ?\d+)? ?%"
_OF_STATUS = {
    pb.VARIANT_STATUS_PRESENT: "positive",
    pb.VARIANT_STATUS_ABSENT: "negative",
    pb.VARIANT_STATUS_INDETERMINATE: "equivocal",
}
_CODES = """
    1222605001=0 1222723001=I 1222724007=IA 1222725008=IA1 1222726009=IA2 1222727000=IA3
    1222728005=IB 1222729002=IB1 1222730007=IB2 1222731006=IC 1222765007=II 1222766008=IIA
    1222769001=IIB 1222770000=IIC 1222801008=III 1222802001=IIIA 1222805004=IIIB 1222806003=IIIC
    1222811001=IIID 1222837003=IV 1222838008=IVA 1222841004=IVB 1222842006=IVC 258219007=II
    258224005=III 261615002=IIB 261638004=IIIA 1228929004=T2 1228938002=T3 1228957006=T1
    1229852009=T2 1229859000=T3 1229864001=T4 58790005=T0 67673008=T2 1229967007=N0 1229973008=N1
    1229947003=N0 1229951001=N1 1229957002=N2 1229962001=N3 53623008=N1 46059003=N2 1229901006=M0
    1229916009=M1 30893008=M0 LA26203-2=high LA26202-4=low LA14122-8=stable 1155707008=high
    1286893008=intermediate 1155708003=low
"""
_MEANINGS = dict(pair.lower().split("=") for pair in _CODES.split())
_STAGE = r"(?:^|\bstage\W*)([0-4]|iv|i{1,3}) ?([a-d][1-3]?|is)?(?![\w/-]| ?(or|to|[/-]) )"
_NUMERALS = ("0", "I", "II", "III", "IV")
_MILLIMETERS = {"mm": 1, "millimet": 1, "cm": 10, "centimet": 10}
_PER_MEGABASE = re.compile(r"^1?$|mb\b|megabase|/1000000|10\*6")
_STAIN_SCORE = re.compile(r"(?<![\d.<>-])([0-3])\+|^(?:ihc|her2|score|[ :])*([0-3])$")
_STAIN_SCORES: dict[float, str] = {0: "negative", 1: "negative", 2: "equivocal", 3: "positive"}
_POSITIVE_PERCENT, _AMPLIFIED_RATIO = 1, 2


def _texts(said: Said) -> list[str]:
    """What the known codes mean, and then the words."""
    coded = [
        _MEANINGS.get(code.lower())
        or _OF_STATUS.get(vocabulary.STATUS.of_code(code) or pb.VARIANT_STATUS_UNSPECIFIED)
        for code in said.codes
    ]
    words = [text.lower().strip() for text in said.words if len(text) <= _LONGEST_TEXT]
    for sign, pattern in _SIGNS.items():
        words = [re.sub(rf"(?:{pattern}) ?(?=\d)", sign, text) for text in words]
    return [*filter(None, coded), *words]


def _found(pattern: str, said: Said) -> Iterator[re.Match[str]]:
    return filter(None, (re.search(pattern, text) for text in _texts(said)))


def _meaning(meanings: dict[str, str], said: Said) -> Value | None:
    for text in _texts(said):
        first, *others = _CLAUSES.split(text)
        clause = " ".join(_FILLER.sub(" ", first).split())
        denied = any(_DENIAL.search(other) and "control" not in other for other in others)
        for meaning, pattern in meanings.items():
            if re.fullmatch(pattern, clause):
                return None if denied and meaning in ("positive", "high") else Value(meaning)
    return None


def _agreed(said: Said, measured: Value | None) -> Value | None:
    """A number alone decides only if no word might deny it, or make it another's number."""
    if worded := _meaning(_RESULTS, said):
        return (measured or worded) if not measured or measured.text == worded.text else None
    clauses = (" ".join(_FILLER.sub(" ", text).split()) for text in _texts(said))
    harmless = rf"(({_NOUN}|equivocal|low|\d) ?)*"
    return measured if all(re.fullmatch(harmless, clause) for clause in clauses) else None


def _amount(said: Said) -> Said:
    """A string such as `less than 1.8` is a quantity too."""
    for text in _texts(said) if math.isnan(said.number) else ():
        if found := _AMOUNT.fullmatch(text):
            return Said(number=as_number(found[2]), comparator=found[1] or "", unit=found[3])
    return said


def quantity(unit: str, said: Said, scale: float = 1) -> Value | None:
    *_, number, comparator, _ = _amount(said)
    if not 0 <= number < math.inf:
        return None
    number = round(number * scale, 2)
    return Value(f"{comparator}{number:g} {unit}".strip(), None if comparator else number, unit)


def _against(limit: float, said: Said) -> str | None:
    *_, number, comparator, _ = said
    if number >= limit and not comparator.startswith("<"):
        return "positive"
    below = number < limit or (number == limit and comparator == "<")
    return "negative" if below and number >= 0 and not comparator.startswith(">") else None


def receptor(said: Said) -> Value | None:
    in_percent = "%" in said.unit or any(_found("%", said))
    return percent_of_cells(said) if in_percent else _meaning(_RESULTS, said)


def percent_of_cells(said: Said) -> Value | None:
    amount = _amount(said)
    if found := math.isnan(amount.number) and next(_found(_PERCENT, said), None):
        at_least = ">=" if "-" in found[0] else ""
        amount = Said(number=as_number(found[2]), comparator=found[1] or at_least)
    result, exact = (
        _against(_POSITIVE_PERCENT, amount),
        None if amount.comparator else amount.number,
    )
    return _agreed(said, Value(result, exact, "% of cells") if result else None)


def her2_stain(said: Said) -> Value | None:
    scores = {int("".join(found)) for text in _texts(said) for found in _STAIN_SCORE.findall(text)}
    scored = _STAIN_SCORES.get(scores.pop() if len(scores) == 1 else said.number)
    return _agreed(said, Value(scored) if scored else None)


def her2_ratio(said: Said) -> Value | None:
    measured = _against(_AMPLIFIED_RATIO, _amount(said))
    return _agreed(said, Value(measured) if measured else None)


def burden(said: Said) -> Value | None:
    per_megabase = _PER_MEGABASE.search(_amount(said).unit.strip().lower())
    return (per_megabase and quantity("per Mb", said)) or _meaning(_LEVELS, said)


def stage(said: Said) -> Value | None:
    for found in _found(_STAGE, said):
        numeral = _NUMERALS[int(found[1])] if found[1].isdigit() else found[1].upper()
        if numeral != "IV" and re.search(r"m1(?!\d)", found.string):
            return None
        return Value(numeral + (found[2] or "").upper().replace("IS", "is"))
    return None


def category(letter: str, said: Said) -> Value | None:
    # Only a T can be `a` or `is`, and `NA` is no N.
    values = "x|[0-4](?:mi|[a-d]\\d?)?" + "|is|a" * (letter == "T")
    found = _found(rf"(?<![a-z0-9])[yr]?[cp]?{letter.lower()} ?({values})(?![a-z0-9])", said)
    return next((Value(letter + one[1].replace("x", "X")) for one in found), None)


def numbered(pattern: str, said: Said) -> Value | None:
    found = _found(pattern, said._replace(words=[*said.words, f"{said.number:g}"]))
    return next((Value(one[1], int(one[1])) for one in found), None)


def grade(said: Said) -> Value | None:
    return numbered_grade(said) or _meaning(_LEVELS, said)


def gleason(said: Said) -> Value | None:
    found = _found(r"\b([1-5]) ?\+ ?([1-5])\b", said)
    return next((Value(f"{one[1]}+{one[2]}", int(one[1]) + int(one[2])) for one in found), None)


def size(said: Said) -> Value | None:
    unit = _amount(said).unit.strip().lower()
    scale = next((mm for start, mm in _MILLIMETERS.items() if unit.startswith(start)), None)
    return quantity("mm", said, scale) if scale else None


count: Reader = partial(quantity, "")
instability: Reader = partial(_meaning, _INSTABILITY)
numbered_grade: Reader = partial(numbered, r"(?:^|\bg|\bgrade )([1-4])(?![\d.+-])")
grade_group: Reader = partial(numbered, r"group ([1-5])\b")
