"""What one laboratory file says about its sample."""

import calendar
import re
from dataclasses import dataclass, field

from oncopinion.intake.findings import Stated, interpret
from oncopinion.intake.formats import Source
from oncopinion.knowledge.genes import gene_names, split_gene_names
from oncopinion.v1 import case_pb2 as pb

_PLACES_NAMED = 5
_AS_DATE = re.compile(r"0?(\d\d?)[-/ ]([a-z]{3})\w*|([a-z]{3})\w*[-/ ]0?(\d\d?)", re.IGNORECASE)
_ISO_DATE = re.compile(r"\d{4}-(0[1-9]|1[0-2])-(\d\d)( 00:00:00)?")
_FAMILIES = {"mar": ("MARCH", "MARC"), "sep": ("SEPT", "SEP"), "oct": ("OCT",), "dec": ("DEC",)}


@dataclass
class Sample:
    source: Source
    name: str = ""
    lost_result: bool = False
    case: pb.Case = field(default_factory=pb.Case)
    _lines: dict[tuple[pb.NoteKind.ValueType, str], list[int]] = field(default_factory=dict)

    def note(self, line: int, kind: pb.NoteKind.ValueType, message: str) -> None:
        self._lines.setdefault((kind, message), []).append(line)

    def add(self, line: int, stated: Stated) -> None:
        self.case.variants.extend(interpret(stated, lambda kind, text: self.note(line, kind, text)))

    def genes_in(self, line: int, cell: str) -> list[str]:
        """Approved symbols. A name that a spreadsheet made a date is put back if only one fits."""
        known = gene_names().by_name
        if genes := list(filter(None, map(known, split_gene_names(cell)))):
            return genes
        month, day = _as_date(cell)
        candidates = {gene for family in _FAMILIES.get(month, ()) if (gene := known(family + day))}
        if len(candidates) == 1:
            self.note(line, pb.NOTE_KIND_ASSUMED, f"the date {cell} was the gene {min(candidates)}")
            return list(candidates)
        return []

    def finished(self) -> "Sample":
        """One note for each reason, however many lines it holds for."""
        for (kind, message), lines in self._lines.items():
            named = ", ".join(map(str, lines[:_PLACES_NAMED]))
            more = f" and {len(lines) - _PLACES_NAMED} more" if len(lines) > _PLACES_NAMED else ""
            self.case.notes.add(
                kind=kind, source=f"{self.source.name}, line {named}{more}", message=message
            )
        return self


def _as_date(cell: str) -> tuple[str, str]:
    if found := _AS_DATE.fullmatch(cell):
        return (found[2] or found[3]).lower(), found[1] or found[4]
    if found := _ISO_DATE.fullmatch(cell):
        return calendar.month_abbr[int(found[1])].lower(), str(int(found[2]))
    return "", ""
