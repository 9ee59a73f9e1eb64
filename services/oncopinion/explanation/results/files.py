"""All the files of one assessment of images."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from pydicom import Dataset

from oncopinion.explanation.frames import key_frames
from oncopinion.explanation.results.common import as_file
from oncopinion.explanation.results.overlay import overlay
from oncopinion.explanation.results.report import report
from oncopinion.explanation.results.segmentation import segmentation
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import MalformedDocumentError
from oncopinion.platform.pixels import load_pixels
from oncopinion.v1.explanation_pb2 import ResultFile
from oncopinion.v1.opinion_pb2 import Assessment, Opinion


def result_files(
    opinion: Opinion,
    assessment: Assessment,
    body_part: str,
    headers: Mapping[str, str],
    blobs: BlobStore,
) -> Iterator[ResultFile]:
    """Names start with the opinion's id, so that no other opinion's files are overwritten."""
    stem = f"{opinion.id[:8]}-{assessment.model.name}"
    yield from _dicom_files(opinion, assessment, body_part, headers, stem)
    for (position, number), shown in key_frames(assessment).items():
        if deciding := [one for one in shown if one.decides]:
            image = opinion.case.images[position]
            scan = load_pixels(blobs, image.pixels)[number - 1]
            yield ResultFile(
                name=f"{stem}-image{position + 1}-frame{number}.png",
                media_type="image/png",
                content=overlay(assessment, image, scan, deciding),
            )


def _dicom_files(
    opinion: Opinion, assessment: Assessment, body_part: str, headers: Mapping[str, str], stem: str
) -> Iterator[ResultFile]:
    unused = {image.image_index for image in assessment.unused_images}
    studies: defaultdict[str, dict[int, Dataset]] = defaultdict(dict)
    for position, image in enumerate(opinion.case.images):
        if position not in unused:
            instance = image.frames[0].instance_uid
            if not (image.study_uid and image.series_uid and instance):
                raise MalformedDocumentError(
                    f"{image.source} lacks a valid study, series or instance UID, so no result "
                    "can refer to it; ask without the files"
                )
            studies[image.study_uid][position] = Dataset.from_json(headers[instance])
    frames = key_frames(assessment)
    for number, sources in enumerate(studies.values(), start=1):
        segmented = []
        for instance_number, ((position, frame), shown) in enumerate(frames.items(), start=1):
            if position in sources:
                seg = segmentation(opinion, assessment, sources[position], shown, instance_number)
                segmented += [(one, seg) for one in shown if one.decides]
                yield as_file(seg, f"{stem}-image{position + 1}-frame{frame}-seg.dcm")
        # The overall answer rests on every study that was read.
        others = [s for study in studies.values() if study is not sources for s in study.values()]
        document = report(opinion, assessment, body_part, [*sources.values(), *others], segmented)
        yield as_file(document, f"{stem}-study{number}-sr.dcm")
