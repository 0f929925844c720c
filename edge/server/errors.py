"""The server's errors: refusals with an HTTP status, and a sentence for whatever else went wrong."""

import errno
from http import HTTPStatus

from ...capture.errors import UserError

DISK_FULL = "The box's disk is full. Delete some scans, and try again."


class Refusal(UserError):
    def __init__(self, status: HTTPStatus, sentence: str) -> None:
        super().__init__(sentence)
        self.status = status


def describe(error: BaseException) -> str:
    if isinstance(error, UserError | ChildProcessError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The box ran out of memory. Try a lower --max-size or --max-splats."
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        return DISK_FULL if full else f"The box could not read or write a file: {error.strerror or error}."
    return f"walksplat has a fault ({type(error).__name__}). The box's log has the details."
