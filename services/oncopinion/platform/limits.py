"""How much one call may bring."""

from oncopinion.platform.errors import TooLargeError

MAX_REQUEST_BYTES = 128 << 20
# Above that, so that a request just past the limit gets our own error and not gRPC's.
MAX_MESSAGE_BYTES = MAX_REQUEST_BYTES + (16 << 20)
MAX_STREAM_BYTES = 2 << 30
MAX_DOCUMENTS = 50_000
LIGHT_BYTES = 256 << 10
# A larger item travels alone, so that a batch fits in a message and small items do not wait on it.
BATCH_BYTES = 2 << 20


def check_request_size(size: int) -> int:
    if size > MAX_REQUEST_BYTES:
        raise TooLargeError(
            f"the documents are over {MAX_REQUEST_BYTES >> 20} MiB in all; send them in parts"
        )
    return size


def check_stream_size(size: int) -> int:
    if size > MAX_STREAM_BYTES:
        raise TooLargeError(f"the documents are over {MAX_STREAM_BYTES >> 20} MiB in all")
    return size


def check_document_count(count: int) -> None:
    if count > MAX_DOCUMENTS:
        raise TooLargeError(f"there are over {MAX_DOCUMENTS:,} documents")
