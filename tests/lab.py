"""One synthetic patient as each kind of laboratory file."""

import gzip
import io

import openpyxl
import orjson

from tests import fhir

# One synthetic patient: gene, protein change, alleles, and altered reads out of 100.
FINDINGS = [
    ("APC", "p.Arg1450Ter", "C", "T", 41),
    ("KRAS", "p.Gly13Asp", "C", "T", 35),
    ("TP53", "p.Arg175His", "C", "T", 1),
]
LIST = [
    ["Gene", "Protein change", "Ref", "Alt", "VAF", "Origin"],
    *([*finding[:4], finding[4] / 100, "somatic"] for finding in FINDINGS),
]


def delimited(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows).encode()


def workbook(*unnamed, **named):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for name, rows in [*((None, rows) for rows in unnamed), *named.items()]:
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


VEP = "Format: Allele|Consequence|SYMBOL|HGVSc|HGVSp|CANONICAL|DISTANCE"
SNPEFF = "Functional annotations: 'Allele | Annotation | Impact | Gene_Name | HGVS.c | HGVS.p' "


def vcf(records, key="CSQ", titles=VEP, samples=("NORMAL", "TUMOR")):
    header = [
        ["##fileformat=VCFv4.2"],
        [f'##INFO=<ID={key},Number=.,Type=String,Description="{titles}">'],
        ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *samples],
    ]
    return delimited(header + records)


def record(info, ref="C", alt="T", columns=("0/0:80,0", "0/1:60,40"), verdict="PASS"):
    return ["1", 100, ".", ref, alt, ".", verdict, info, "GT:AD", *columns]


def called(key, annotation):
    return [
        record(
            f"{key}="
            + annotation.format(
                alt, "stop_gained" if "Ter" in change else "missense_variant", gene, change
            ),
            ref,
            alt,
            ("0/0:80,0", f"0/1:{100 - reads},{reads}"),
        )
        for gene, change, ref, alt, reads in FINDINGS
    ]


MAF_HEADER = "Hugo_Symbol HGVSp Reference_Allele Tumor_Seq_Allele2 t_alt_count t_ref_count"
AS_FHIR = [
    fhir.variant(gene, change, ("69547-8", ref), ("69551-0", alt), (fhir.VAF, reads / 100))
    for gene, change, ref, alt, reads in FINDINGS
]
FORMS = {
    "NDJSON": b"\n".join(map(orjson.dumps, AS_FHIR)),
    "TSV": delimited(LIST),
    "gzip": gzip.compress(delimited(LIST, ",")),
    "semicolons and decimal commas": delimited(LIST, ";").replace(b"0.", b"0,"),
    "lower case": delimited(LIST).lower(),
    "title, mark and gaps": b"\xef\xbb\xbfGene panel report\r\n\r\n"
    + delimited(LIST).replace(b"\n", b"\r\n\r\n"),
    "percent": delimited([LIST[0], *([*finding, "Somatic"] for finding in FINDINGS)], ","),
    "xlsx": workbook([["About"], ["Nothing here"]], [["Report"], [], *LIST]),
    "MAF": delimited(
        [
            ["#version 2.4"],
            [*MAF_HEADER.split(), "Mutation_Status", "Tumor_Sample_Barcode", "AF"],
            *([*finding, 100 - finding[4], "Somatic", "T1", 0.5] for finding in FINDINGS),
        ]
    ),
    "VEP": vcf(called("CSQ", "{0}|missense_variant|{2}||p.Ala2Val||,{0}|{1}|{2}||{3}|YES|")),
    "SnpEff": vcf(called("ANN", "{}|{}|HIGH|{}||{}"), "ANN", SNPEFF),
}
