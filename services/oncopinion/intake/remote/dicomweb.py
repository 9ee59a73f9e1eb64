"""Whole studies from the archive by WADO-RS, and results back by STOW-RS."""

import re
import uuid
from collections.abc import Sequence
from http import HTTPStatus

import requests
from python_multipart.exceptions import MultipartParseError
from python_multipart.multipart import MultipartParser, parse_options_header

from oncopinion.intake.dicom.objects import read_object
from oncopinion.intake.fhir.elements import SHAPE_ERRORS
from oncopinion.intake.formats import Source
from oncopinion.intake.remote.http import Server
from oncopinion.platform.errors import InputError, NotFoundError, RemoteError, TooLargeError
from oncopinion.platform.limits import MAX_STREAM_BYTES, check_document_count
from oncopinion.platform.sections import ServerSettings

MAX_STUDIES = 20
_UID = re.compile(r"(?=.{1,64}$)\d+(\.\d+)*", re.ASCII)
_JSON = {"Accept": "application/dicom+json"}
_MULTIPART = 'multipart/related; type="application/dicom"'
# As stored: an archive that is left to choose may transcode, or fail to.
_OBJECTS = {"Accept": f"{_MULTIPART}; transfer-syntax=*"}
_STUDY_UID, _INSTANCES, _FAILED, _STORED = "0020000D", "00201208", "00081198", "00081199"
_STORED_UID = "00081155"


def fetch_studies(settings: ServerSettings, uids: Sequence[str]) -> list[bytes]:
    wanted = list(dict.fromkeys(uid.strip() for uid in uids))
    if len(wanted) > MAX_STUDIES:
        raise TooLargeError(f"over {MAX_STUDIES} studies are named")
    if not all(map(_UID.fullmatch, wanted)):
        raise InputError("a Study Instance UID is up to 64 digits and dots")
    with Server("the archive", settings) as server:
        counts = {uid: _count_of_objects(server, uid) for uid in wanted}
        check_document_count(sum(counts.values()))
        return [one for uid, count in counts.items() for one in _study(server, uid, count)]


def store_objects(settings: ServerSettings, objects: Sequence[bytes]) -> None:
    sent = {
        read_object(Source("a result", "dicom", one)).identifier("SOPInstanceUID")
        for one in objects
    }
    boundary = uuid.uuid4().hex
    opening = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    body = b"".join(opening + one + b"\r\n" for one in objects) + f"--{boundary}--\r\n".encode()
    headers = _JSON | {"Content-Type": f"{_MULTIPART}; boundary={boundary}"}
    with Server("the archive", settings) as server:
        response = server.send(f"{server.base}/studies", headers, body=lambda: body)
        # 202 stands for warnings and failures alike, and the receipt tells which.
        if response.status_code == HTTPStatus.ACCEPTED:
            response.status_code = HTTPStatus.OK
        receipt = server.json(response)
    try:
        failed, stored = (receipt.get(tag, {}).get("Value", ()) for tag in (_FAILED, _STORED))
        complete = not failed and sent <= {one[_STORED_UID]["Value"][0] for one in stored}
    except SHAPE_ERRORS:
        complete = False
    if not complete:
        raise RemoteError("the archive did not confirm every object")


def _count_of_objects(server: Server, uid: str) -> int:
    query = {"StudyInstanceUID": uid, "includefield": _INSTANCES}
    response = server.send(f"{server.base}/studies", _JSON, query=query)
    try:
        matches = [] if response.status_code == HTTPStatus.NO_CONTENT else server.json(response)
        counts = [
            int(m[_INSTANCES]["Value"][0]) for m in matches if m[_STUDY_UID]["Value"] == [uid]
        ]
    except SHAPE_ERRORS:
        raise RemoteError("the archive does not say how many objects the study has") from None
    if not counts:
        raise NotFoundError("the archive has no study with that UID")
    return max(counts)


def _study(server: Server, uid: str, count: int) -> list[bytes]:
    objects = _parts(server, server.send(f"{server.base}/studies/{uid}", _OBJECTS))
    instances = set()
    for content in objects:
        found = read_object(Source("an object of the archive", "dicom", content))
        with found.reading():
            if found.identifier("StudyInstanceUID") != uid:
                raise RemoteError("the archive returned another study than was asked for")
            instances.add(found.identifier("SOPInstanceUID"))
    if len(instances) < count:
        raise RemoteError(f"the archive sent {len(instances)} of the study's {count} objects")
    return objects


def _parts(server: Server, response: requests.Response) -> list[bytes]:
    parts: list[bytes] = []
    pieces: list[bytes] = []
    ended = []

    def close_part() -> None:
        parts.append(b"".join(pieces))
        pieces.clear()
        check_document_count(len(parts))

    parser = MultipartParser(
        parse_options_header(response.headers.get("Content-Type"))[1].get(b"boundary", b"none"),
        {
            "on_part_data": lambda data, start, end: pieces.append(data[start:end]),
            "on_part_end": close_part,
            "on_end": lambda: ended.append(True),
        },
    )
    try:
        for chunk in server.chunks(response, MAX_STREAM_BYTES):
            parser.write(chunk)
    except MultipartParseError:
        ended.clear()
    if not ended:
        raise RemoteError("the archive's answer is cut short, or is not multipart DICOM")
    return parts
