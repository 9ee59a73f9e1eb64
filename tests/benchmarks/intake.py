"""Intake beside other readers, as its input grows, and on input past its limits."""

import gzip
import io
import multiprocessing
import resource
import time
import tracemalloc
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
import SimpleITK
from fhir.resources.R4B.bundle import Bundle as FhirBundle

from oncopinion.client import read_documents
from oncopinion.intake.assays import Assays
from oncopinion.intake.reader import read_case
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import TooLargeError
from oncopinion.platform.pixels import store_pixels
from oncopinion.platform.settings import Settings
from oncopinion.v1.case_pb2 import Assay
from tests import lab
from tests.benchmarks.interfaces import synthetic_lists, synthetic_reports
from tests.benchmarks.timing import in_turn, ratio_row
from tests.conftest import SHARED
from tests.dicom import ct_slice, files, read, zipped

SYNTHEA = SHARED / "interop" / "fhir" / "synthea" / "breast-triple-negative.json"
CHEST_CT = SHARED / "imaging" / "dicom_series" / "lung1_001_ct.zip"
_MEMORY_CAP = 1 << 30


def case_of(*contents, store=None):
    return read_case(contents, Assay(), Assays({}), store=store).case


def by_us(folder):
    return read(*read_documents([folder]))[1][0]


def by_pydicom(folder):
    slices = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda s: s.ImagePositionPatient[2])
    return np.stack(
        [s.pixel_array * s.RescaleSlope + s.RescaleIntercept for s in slices],
        dtype=np.int16,
        casting="unsafe",
    )


def by_simpleitk(folder):
    names = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(names))


def compare_readers():
    """Also gives the peak of memory while the CT is read and stored, over its decoded size."""
    record = SYNTHEA.read_bytes()
    times = in_turn(partial(case_of, record), partial(FhirBundle.model_validate_json, record))
    rows = [ratio_row("a 3.4 MB record; fhir.resources", *times, 10)]
    with TemporaryDirectory() as name, zipfile.ZipFile(CHEST_CT) as archive:
        folder = Path(name, "slices")
        folder.mkdir()
        for number, content in enumerate(map(archive.read, archive.namelist())):
            if pydicom.dcmread(io.BytesIO(content), force=True).get("Modality") == "CT":
                (folder / f"{number}.dcm").write_bytes(content)
        ways = [partial(way, folder) for way in (by_us, by_pydicom, by_simpleitk)]
        volume = ways[0]()
        assert all(np.array_equal(volume, way()) for way in ways[1:])
        ours, *peers = in_turn(*ways)
        rows += [
            ratio_row(f"a chest CT; {peer}", ours, seconds, 1)
            for peer, seconds in zip(("pydicom", "SimpleITK"), peers, strict=True)
        ]
        contents, blobs = read_documents([folder]), BlobStore(Settings(home=Path(name)), "pixels")
        tracemalloc.start()
        case_of(*contents, store=partial(store_pixels, blobs))
        peak = tracemalloc.get_traced_memory()[1] / volume.nbytes
        tracemalloc.stop()
    return rows, peak


def growth():
    """The time for ten times the input, over that for the input."""

    def as_xml(count):
        return [FhirBundle.model_validate_json(*as_json(count)).model_dump_xml()]

    def as_json(count):
        return synthetic_reports(1, count, with_panel=False)

    def as_vcf(count):
        annotation = "CSQ=T|missense_variant|TTN||p.Ala{}Val|YES|"
        return [lab.vcf([lab.record(annotation.format(n)) for n in range(2, count + 2)])]

    def as_slices(count):
        pixels = np.zeros((512, 512), np.uint16)
        return files(*(ct_slice(n, (0, 0, n), pixels=pixels) for n in range(count)))

    for name, count, make in (
        ("variants in FHIR JSON", 1000, as_json),
        ("variants in FHIR XML", 300, as_xml),
        ("rows of a table", 2000, partial(synthetic_lists, 1)),
        ("records of a VCF", 2000, as_vcf),
        ("CT slices", 200, as_slices),
    ):
        small, large = in_turn(*(partial(case_of, *make(n)) for n in (count, 10 * count)), rounds=3)
        yield f"{count:,} and {10 * count:,} {name}", small, large


def _seconds_to_refuse(content):
    case_of(*files(ct_slice(1, (0, 0, 0))))
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + _MEMORY_CAP, resource.RLIM_INFINITY))
    start = time.perf_counter()
    try:
        case_of(content)
    except TooLargeError:
        return time.perf_counter() - start
    raise AssertionError("it was not refused")


def refusals():
    """Each in a process that may take 1 GiB more than it starts with."""
    entry = b'{"resource":{"resourceType":"Basic"}},'
    bomb = bytearray(zipped({"large.dcm": bytes(1 << 20)}))
    size = bomb.rindex(b"PK\x01\x02") + 24
    bomb[size : size + 4] = (3 << 30).to_bytes(4, "little")
    oversized = {
        "gzip of 10 GiB": gzip.compress(bytes(1 << 24)) * 640,
        "zip that states 3 GiB": bytes(bomb),
        "image of 60,000 pixels a side": files(ct_slice(1, (0, 0, 0), Rows=60000, Columns=60000))[
            0
        ],
        "3 million resources": b'{"resourceType":"Bundle","entry":[' + entry * 3_000_000 + b"{}]}",
        "JSON nested a million deep": b"[" * 1_000_000,
        "XML nested a million deep": b'<Bundle xmlns="http://hl7.org/fhir">'
        + b"<entry>" * 1_000_000,
        "table of 10 million rows": b"gene,variant\n" + b"KRAS,G12D\n" * 10_000_000,
    }
    spawning = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawning, max_tasks_per_child=1) as pool:
        yield from zip(oversized, pool.map(_seconds_to_refuse, oversized.values()), strict=True)
