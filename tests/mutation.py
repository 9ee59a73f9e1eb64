"""Seeded damage to FHIR, DICOM and laboratory files: `python -m tests.mutation 10000`."""

import random
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from oncopinion.client import Client
from oncopinion.platform.errors import InputError, OncopinionError
from oncopinion.platform.settings import Settings
from oncopinion_models.lesions.phantoms import phantom
from tests import fhir
from tests.conftest import EXAMPLE, SHARED
from tests.dicom import ct_slice, files, ultrasound, zipped
from tests.lab import FORMS

_LARGEST = 300_000
_VALUES = [
    None,
    True,
    -1,
    0,
    1e300,
    "",
    "x",
    "#",
    "NaN",
    "\u0660",
    [],
    [[]],
    [None],
    {},
    [{"a": {}}],
]
_BYTES = [b"", b"\t", b"\n", b'"', b",", b"|", b"\0", b"-1", b"1e999", b"\xff", b"\xff\xff\xff\x7f"]


def originals():
    real = [
        path.read_bytes()
        for pattern in ("interop/fhir/*/*", "interop/dicom/*/*.dcm", "omics/lab_files/???/*")
        for path in sorted(SHARED.glob(pattern))
        if path.stat().st_size < _LARGEST and path.name != "expected.json"
    ]
    slices = {f"{number}.dcm": ct_slice(number, (0, 0, number)) for number in (1, 2, 3)}
    made = [
        EXAMPLE.read_bytes(),
        orjson.dumps(fhir.bundle(*fhir.COLORECTAL)),
        b"gene,TPM\nESR1,9\n",
    ]
    return [
        *real,
        *made,
        *FORMS.values(),
        zipped(slices),
        *files(*[ultrasound(phantom(0, 200)[0])] * 8),
    ]


def mutated(content, draw):
    if content.startswith(b"{") and b"}\n{" not in content and draw.random() < 0.8:
        return _with_other_values(orjson.loads(content), draw)
    changed = bytearray(content)
    for _ in range(draw.randint(1, 4)):
        # Headers hold most of what can go wrong.
        start = draw.randrange(min(len(changed), draw.choice([1500, _LARGEST])) or 1)
        junk = draw.choice([*_BYTES, draw.randbytes(1), draw.randbytes(2)])
        changed[start : start + draw.choice([len(junk), len(junk), draw.randint(0, 6)])] = junk
    return bytes(changed[: draw.randrange(len(changed) + 1)] if draw.random() < 0.05 else changed)


def _with_other_values(document, draw):
    places, containers = [], [document]
    for container in containers:
        keys = container if isinstance(container, dict) else range(len(container))
        places += [(container, key) for key in keys]
        containers += [container[key] for key in keys if isinstance(container[key], dict | list)]
    for container, key in draw.sample(places, min(len(places), draw.randint(1, 6))):
        other, its_key = draw.choice(places)
        copy = orjson.loads(orjson.dumps(other[its_key]))
        container[key] = draw.choice([copy, draw.choice(_VALUES), draw.choice(_VALUES)])
    return orjson.dumps(document)


def outcomes(client, seeds):
    """How many ended in each way, and the seeds of any that ended in a fault of ours."""
    contents, counts, faults = originals(), Counter(), []
    cases = (mutated(contents[seed % len(contents)], random.Random(seed)) for seed in seeds)
    for seed, result in zip(seeds, client.ask_each(cases), strict=True):
        if isinstance(result, OncopinionError):
            counts[result.reason] += 1
            faults += [] if isinstance(result, InputError) else [seed]
        else:
            answers = [one.prediction for one in result.assessments if one.HasField("prediction")]
            counts["answer" if answers else "abstention"] += 1
            if not all(abs(sum(c.probability for c in a.classes) - 1) < 1e-4 for a in answers):
                faults.append(seed)
    return counts, faults


if __name__ == "__main__":
    with (
        TemporaryDirectory() as home,
        Client(in_process=True, settings=Settings(home=Path(home))) as local,
    ):
        found, failed = outcomes(local, range(int(sys.argv[1])))
    print(dict(found.most_common()), "faults:", failed)
    sys.exit(bool(failed))
