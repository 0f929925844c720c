"""An error that knows its HTTP status."""

from http import HTTPStatus

from ...capture.errors import UserError


class Refusal(UserError):
    def __init__(self, status: HTTPStatus, sentence: str) -> None:
        super().__init__(sentence)
        self.status = status
