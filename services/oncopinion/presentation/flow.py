"""The layout of the chart from alterations through genes and pathways to the answer."""

from dataclasses import dataclass
from textwrap import wrap
from typing import NamedTuple

from oncopinion.presentation import words
from oncopinion.v1.opinion_pb2 import Explanation, GeneContribution

_TITLES = "Alterations", "Genes", "Pathways", "Answer"
_LEFTS, _WIDTHS = (1, 250, 440, 930), (200, 100, 380, 169)
_LETTER, _LINE, _GAP, _TOP = 7.8, 17, 8, 24
_GENES, _ALTERATIONS, _WIDEST, _FOREMOST = 8, 2, 16, 3


@dataclass
class Box:
    column: int
    lines: list[str]
    remark: str = ""
    kind: str = ""
    top: int = 0

    @property
    def x(self) -> int:
        return _LEFTS[self.column]

    @property
    def width(self) -> int:
        return _WIDTHS[self.column]

    @property
    def height(self) -> int:
        return 13 + _LINE * (len(self.lines) + bool(self.remark))


class Edge(NamedTuple):
    path: str
    width: float
    kind: str


class Flow(NamedTuple):
    width: int
    height: int
    titles: list[tuple[int, str]]
    boxes: list[Box]
    edges: list[Edge]


def flow(explanation: Explanation, *, omics: bool = False) -> Flow:
    """An omics model's clinical facts go straight to the answer, and may outweigh every gene."""
    listed = _leading(explanation) if omics else explanation.genes[:_GENES]
    genes = [gene for gene in listed if gene.alterations]
    named = {gene.gene: gene.alterations[:_ALTERATIONS] for gene in genes}
    alterations = {name: _box(0, name) for names in named.values() for name in names}
    by_gene = {gene: _box(1, gene) for gene in named}
    links = [(alterations[name], by_gene[gene]) for gene, names in named.items() for name in names]
    weighed: list[tuple[Box, float]] = []
    for pathway in explanation.pathways[: words.PATHWAYS]:
        box = _box(2, pathway.name, words.direction(pathway.contribution))
        if pathway.agreement < words.STABLE:
            box.kind, box.remark = "unstable", f"{box.remark}; unstable"
        weighed.append((box, pathway.contribution))
        links += [(by_gene[gene], box) for gene in pathway.genes if gene in by_gene]
    for gene in genes:
        if all(start is not by_gene[gene.gene] for start, _ in links):
            route = "No pathway" if gene.bypasses_pathways else "Other pathways, together"
            box = _box(2, route, words.direction(gene.contribution))
            weighed.append((box, gene.contribution))
            links.append((by_gene[gene.gene], box))
    facts = [f for f in explanation.other_factors if omics and f.name != words.OTHER_GENES]
    weighed += [
        (_box(2, fact.name, words.direction(fact.contribution)), fact.contribution)
        for fact in facts[:_FOREMOST]
    ]
    titles = list(_TITLES)
    if omics:
        titles[0], titles[2] = "Findings", "Pathways" + " and other factors" * bool(facts)
    end = _box(3, words.contrast(explanation), kind="end")
    columns = [[*alterations.values()], [*by_gene.values()], [box for box, _ in weighed], [end]]
    height = max(sum(box.height + _GAP for box in column) for column in columns)
    for column in columns:
        _spread(column, height)
    largest = max((abs(value) for _, value in weighed), default=0) or 1
    edges = [Edge(_curve(start, stop), 1, "link") for start, stop in links]
    edges += [
        Edge(
            _curve(box, end),
            1 + _WIDEST * abs(value) / largest,
            f"{words.direction(value)} {box.kind}",
        )
        for box, value in weighed
    ]
    boxes = [box for column in columns for box in column]
    return Flow(
        _LEFTS[-1] + _WIDTHS[-1] + 2,
        _TOP + height,
        [*zip(_LEFTS, titles, strict=True)],
        boxes,
        edges,
    )


def _leading(explanation: Explanation) -> list[GeneContribution]:
    """Among hundreds, the genes that weighed most, and those that lead the pathways shown."""
    leaders = {gene for p in explanation.pathways[: words.PATHWAYS] for gene in p.genes[:1]}
    return [g for n, g in enumerate(explanation.genes) if n < _FOREMOST or g.gene in leaders]


def _box(column: int, text: str, remark: str = "", kind: str = "") -> Box:
    lines = wrap(text, int((_WIDTHS[column] - 14) / _LETTER), max_lines=4, placeholder="…")
    return Box(column, lines, remark, kind)


def _spread(column: list[Box], height: int) -> None:
    gap, top = (height - sum(box.height for box in column)) / max(len(column), 1), float(_TOP)
    for box in column:
        box.top = round(top + gap / 2)
        top += box.height + gap


def _curve(start: Box, stop: Box) -> str:
    left, right = start.x + start.width, stop.x
    first, last, middle = (
        start.top + start.height // 2,
        stop.top + stop.height // 2,
        (left + right) // 2,
    )
    return f"M{left} {first}C{middle} {first} {middle} {last} {right} {last}"
