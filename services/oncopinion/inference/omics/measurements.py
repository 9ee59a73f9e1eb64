"""Whether what was measured is enough for an omics model, and on the right scale."""

from collections.abc import Iterator, Mapping

import numpy as np

from oncopinion.bundle.omics.card import REFERENCED, Layer, OmicsCard
from oncopinion.bundle.omics.covariates import EXTENTS, key
from oncopinion.bundle.omics.encode import ALTERATIONS, ENOUGH_TESTED, Encoded, Encoder
from oncopinion.bundle.omics.references import Reference, disease_of
from oncopinion.knowledge.profiles import TITLES, Profile
from oncopinion.knowledge.scales import Floats
from oncopinion.v1 import opinion_pb2 as pb

_NOUNS = {
    "mutation": "genes for small variants",
    "amplification": "genes for amplification",
    "deletion": "genes for deep deletion",
    "expression": "genes for expression",
    "methylation": "genes for methylation",
    "mirna": "microRNAs",
    "clinical": "clinical facts",
}
_REMEDIES = {
    "mutation": "Say what was sequenced, in the report or with --assay, or use a broader panel.",
    **dict.fromkeys(
        ("amplification", "deletion"),
        "Send a table with every gene's copy number, or have the report or the site's assay state "
        "that copy number was tested.",
    ),
    "expression": "Send a table of `gene` and `TPM` with the genes of the reference cohort.",
    "methylation": "Send a table of `gene` and `beta` with the genes of the reference cohort.",
    "mirna": "Send a table of `miRNA` and `RPM` with the names of the reference cohort.",
    "clinical": "Send them as FHIR, or as a table of `covariate` and `value`.",
}
_ENOUGH = 0.5  # Of one layer, where the card states no need.
_NEARLY_ALL = 0.9  # Under this share, an answer is never confident.
# In the reference's standard deviations, for the median gene. Few genes leave more to chance.
_SHIFTS, _CHANCE, _SCATTER = {"expression": 0.75, "mirna": 1.25, "methylation": 1.6}, 5, 2
_MOST_ZEROS = 0.03
_SLOPES, _GENES_FOR_A_SLOPE = (0.5, 1.6), 100


def no_reference(card: OmicsCard, layer: Layer, profile: Profile) -> pb.Abstention:
    if profile.unit == "reads":
        return pb.Abstention(
            reason=pb.ABSTENTION_REASON_WRONG_SCALE,
            message="Gene expression is given as raw reads, which depend on how deeply the sample "
            "was sequenced. Send it in TPM or FPKM, as the reference cohort is.",
        )
    diseases = " ".join(f'--disease "{name}"' for name in card.scope.cancer_types or ["any"])
    options = f"{diseases} --unit {profile.unit.split()[0]}"
    return pb.Abstention(
        reason=pb.ABSTENTION_REASON_NO_REFERENCE,
        message=f"The model scores {TITLES[layer]} against this site's own tumors, and there is no "
        f"reference cohort in {profile.unit} for {disease_of(card.scope.cancer_types)}. An "
        f"operator builds one with `oncopinion knowledge reference COHORT {options}`.",
    )


def wrong_scale(encoded: Encoded, references: Mapping[Layer, Reference]) -> pb.Abstention | None:
    for layer, reference in references.items():
        if problem := misfit(reference, encoded.scored[layer]):
            return pb.Abstention(
                reason=pb.ABSTENTION_REASON_WRONG_SCALE,
                message=f"The {TITLES[layer]} is not on the scale of the reference cohort: "
                f"{problem}. Send it in {reference.unit}, not as logarithms or scores, from the "
                "same assay and pipeline as the reference. If that has changed, build a new one.",
            )
    return None


def misfit(reference: Reference, logs: Floats) -> str | None:
    """Judged on all the reference's genes, of which the model's may be the most variable."""
    sent = np.isfinite(logs)
    if not sent.any():
        return None
    values, center, spread = logs[sent], reference.center[sent], reference.spread[sent]
    # A silent gene is zero on any scale.
    telling = (center >= np.median(center)) | (reference.layer == "methylation")
    scores = ((values - center) / spread)[telling]
    shift, slack = float(np.median(scores)), _CHANCE / np.sqrt(len(scores))
    if abs(shift) > _SHIFTS[reference.layer] + slack:
        side = "above" if shift > 0 else "below"
        return f"the typical level is {abs(shift):.1f} SD {side} its mean"
    if (scatter := float(np.median(np.abs(scores)))) > _SCATTER + slack:
        return f"the typical level is {scatter:.1f} SD away from its mean"
    if np.mean((values == 0) & (center > 3 * spread) & (center > 0)) > _MOST_ZEROS:
        return "genes that are never silent there are 0, so leave out what was not measured"
    if len(values) >= _GENES_FOR_A_SLOPE and center.std() > np.median(spread):
        slope = np.cov(values, center)[0, 1] / center.var(ddof=1)
        if not _SLOPES[0] < slope < _SLOPES[1]:
            return "the levels do not rise and fall from gene to gene as they do there"
    return None


class Sufficiency:
    def __init__(self, card: OmicsCard, encoder: Encoder) -> None:
        self._card, self._columns = card, encoder.columns
        needs = dict.fromkeys(ALTERATIONS, ENOUGH_TESTED) | card.scope.min_measured
        self.needs = {layer: needs[layer] for layer in self._columns if needs.get(layer)}
        self._keys = [
            column
            for column, one in enumerate(card.inputs)
            if one.name in card.scope.key_genes and one.layer in self.needs
        ]

    def basis(self, encoded: Encoded, references: Mapping[Layer, Reference]) -> pb.Basis:
        counts = self._counts(encoded)
        basis = pb.Basis(
            layers=[
                pb.LayerBasis(name=layer, inputs=inputs, measured=measured)
                for layer, (measured, inputs) in counts.items()
            ]
        )
        known = (f"{have:,} of {of:,} {_NOUNS[layer]}" for layer, (have, of) in counts.items())
        sentences = [f"Of what the model reads, this was known: {'; '.join(known)}."]
        sentences += [f"Scored against {one.description}." for one in references.values()]
        basis.summary = " ".join(sentences)
        return basis

    def gaps(self, encoded: Encoded) -> Iterator[str]:
        """What the answer had to do without."""
        if lacking := self._facts_lacking(encoded):
            yield f"Not known, and taken as average: {lacking}."
        for layer, (measured, inputs) in self._counts(encoded).items():
            known = f"Of the model's {inputs:,} {_NOUNS[layer]}, {measured:,} are known"
            if encoded.assumed[self._columns[layer]].any():
                yield f"{known}. The others count at their frequency in training, not as normal."
            elif layer in ALTERATIONS and measured < _NEARLY_ALL * inputs:
                yield f"{known}. An alteration in the others could change this answer."
            elif layer in REFERENCED and measured < _NEARLY_ALL * inputs:
                yield f"{known}, and the others are taken as average."

    def refusal(self, encoded: Encoded) -> pb.Abstention | None:
        return next(self._refusals(encoded), None)

    def _refusals(self, encoded: Encoded) -> Iterator[pb.Abstention]:
        card, counts = self._card, self._counts(encoded)
        if "drug" in self._columns and not encoded.measured[self._columns["drug"]].any():
            yield pb.Abstention(
                reason=pb.ABSTENTION_REASON_MISSING_INPUT,
                message=f"The model needs one of the {len(card.drugs):,} drugs on its card, such "
                f"as {min(card.drugs)}. Name it as `drug` in a table of `covariate` and `value`.",
            )
        molecular: list[Layer] = [layer for layer in counts if layer != "clinical"] or [*counts]
        fullest = max(molecular, key=lambda layer: counts[layer][0] / counts[layer][1])
        needs = {layer: share for layer, share in self.needs.items() if layer in counts}
        for layer, share in (needs or {fullest: _ENOUGH}).items():
            measured, inputs = counts[layer]
            if measured < (needed := int(np.ceil(round(share * inputs, 6)))):
                which = f" Not known: {self._facts_lacking(encoded)}." * (layer == "clinical")
                partly = layer in ALTERATIONS or (layer in REFERENCED and measured)
                yield pb.Abstention(
                    reason=pb.ABSTENTION_REASON_INSUFFICIENT_COVERAGE
                    if partly
                    else pb.ABSTENTION_REASON_MISSING_INPUT,
                    message=f"Of the model's {inputs:,} {_NOUNS[layer]}, {measured:,} are known, "
                    f"and it needs {needed:,}.{which} {_REMEDIES[layer]}",
                )
        for one in (card.inputs[column] for column in self._keys if not encoded.measured[column]):
            yield pb.Abstention(
                reason=pb.ABSTENTION_REASON_INSUFFICIENT_COVERAGE,
                message=f"{one.name} is not known to be tested for {one.layer}, and the answer "
                "turns on it. A result for that gene would lift this.",
            )
        for column in self._columns.get("clinical", ()):
            name, value = card.inputs[column].name, encoded.values[column]
            given = encoded.facts.ever(name) or encoded.facts.unread(name)
            # Neither an extent nor a value that is on record may pass for an average one.
            if not encoded.measured[column] and (given or key(name) in EXTENTS):
                state = "on record is not exact, agreed and understood" if given else "is needed"
                yield pb.Abstention(
                    reason=pb.ABSTENTION_REASON_MISSING_INPUT,
                    message=f"The value of {name} {state}. Give one plain value; "
                    "`oncopinion inspect` shows what was read.",
                )
            least, most = np.array(card.ranges.get(name, (-np.inf, np.inf)), np.float32)
            is_number = encoded.measured[column] and not card.inputs[column].equals
            if is_number and not least <= value <= most:
                yield pb.Abstention(
                    reason=pb.ABSTENTION_REASON_OUTSIDE_POPULATION,
                    message=f"The patient's {name} is {value:g}, and the model saw only {least:g} "
                    f"to {most:g}. Check the value and its unit.",
                )

    def _counts(self, encoded: Encoded) -> dict[Layer, tuple[int, int]]:
        return {
            layer: (int(encoded.measured[columns].sum()), len(columns))
            for layer, columns in self._columns.items()
            if layer != "drug"
        }

    def _facts_lacking(self, encoded: Encoded) -> str:
        columns = (c for c in self._columns.get("clinical", ()) if not encoded.measured[c])
        return ", ".join(dict.fromkeys(self._card.inputs[column].name for column in columns))
