"""What was tested, when the documents do not list it."""

from collections.abc import Mapping, Sequence

from oncopinion.knowledge.genes import resolve_genes
from oncopinion.knowledge.panels import Panels, find_panel
from oncopinion.knowledge.regions import states_coverage
from oncopinion.platform.errors import ConfigurationError, UnknownAssayError
from oncopinion.platform.sections import AssaySettings
from oncopinion.v1 import case_pb2 as pb

EXOME = "exome"


class Assays:
    def __init__(self, settings: Mapping[str, AssaySettings], panels: Panels | None = None) -> None:
        self._panels = panels.current if panels else dict
        self._by_name = {EXOME: pb.StudiedRegion(exome=True, assay=EXOME)}
        self._by_order_code: dict[str, pb.StudiedRegion] = {}
        for name, assay in settings.items():
            panel = find_panel(self._panels(), assay.panel) if assay.panel else None
            if assay.panel and not panel:
                raise ConfigurationError(
                    f"the assay {name} needs its panel; see `oncopinion knowledge panels`"
                )
            genes, unknown = resolve_genes(panel[1] if panel else assay.genes)
            if unknown:
                raise ConfigurationError(
                    f"the assay {name} has unknown genes: {', '.join(unknown)}"
                )
            region = self._by_name[name.lower()] = pb.StudiedRegion(
                genes=genes,
                exome=assay.exome,
                change_types=[
                    pb.ChangeType.Value(f"CHANGE_TYPE_{kind.upper()}")
                    for kind in assay.change_types
                ],
                assay=name,
            )
            for code in assay.order_codes:
                if self._by_order_code.setdefault(code, region) is not region:
                    raise ConfigurationError(f"two assays have the order code {code}")

    def apply(self, case: pb.Case, requested: pb.Assay, order_codes: Sequence[str]) -> None:
        """The documents' own regions win over the request's assay, and that over the order's."""
        regions = self._requested(case, requested)
        if states_coverage(case):
            if regions:
                message = "the request's assay: the documents say what was tested"
                case.notes.add(kind=pb.NOTE_KIND_LEFT_OUT, message=message)
            return
        case.studied.extend(regions or self._ordered(order_codes))

    def _requested(self, case: pb.Case, assay: pb.Assay) -> list[pb.StudiedRegion]:
        if assay.genes:
            genes, unknown = resolve_genes(assay.genes)
            if not genes:
                raise UnknownAssayError("the assay's gene list has no gene that HGNC knows")
            if unknown:
                message = f"unknown genes in the assay: {', '.join(unknown[:20])}"
                case.notes.add(kind=pb.NOTE_KIND_LEFT_OUT, message=message)
            return [pb.StudiedRegion(genes=genes, assay=assay.name or "gene list")]
        if not assay.name:
            return []
        if region := self._by_name.get(assay.name.strip().lower()):
            return [region]
        panels = self._panels()
        if panel := find_panel(panels, assay.name):
            return [pb.StudiedRegion(assay=panel[0], genes=panel[1])]
        names = ", ".join(sorted([*self._by_name, *panels]))
        raise UnknownAssayError(f"no such assay; give a gene list or one of: {names}")

    def _ordered(self, order_codes: Sequence[str]) -> list[pb.StudiedRegion]:
        spellings = (s for code in order_codes for s in (code, code.rpartition("|")[2]))
        regions = filter(None, map(self._by_order_code.get, spellings))
        return list({region.assay: region for region in regions}.values())
