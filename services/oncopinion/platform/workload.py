"""Which documents are heavy. They have their own queues and threads, so that reports pass them."""

import re
from collections.abc import Sequence

from oncopinion.platform.limits import LIGHT_BYTES

GZIP, ZIP = b"\x1f\x8b", b"PK\x03\x04"
# Older archives write no preamble, and start at an early element of group 2 or 8.
_BARE_DICOM = re.compile(rb"[\x02\x08]\x00[\x00-\x18]\x00|\x00\x08\x00[\x00-\x18][A-Z]{2}")


def is_dicom(content: bytes) -> bool:
    return content[128:132] == b"DICM" or bool(_BARE_DICOM.match(content))


def are_heavy(contents: Sequence[bytes]) -> bool:
    return sum(map(len, contents)) > LIGHT_BYTES or any(
        content.startswith((GZIP, ZIP)) or is_dicom(content) for content in contents
    )
