"""Reads what a request brings: its query, and a small body."""

import asyncio
from collections.abc import Mapping
from http import HTTPStatus
from typing import TypeVar

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from .. import limits
from ..errors import Refusal

Options = TypeVar("Options")


def parse_query(kind: type[Options], query: Mapping[str, object]) -> Options:
    try:
        return TypeAdapter(kind).validate_python(dict(query), extra="forbid")
    except ValidationError as error:
        fault = error.errors()[0]
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The option {fault['loc'][0]} is not valid: {fault['msg']}.") from None


async def read_body(request: web.Request, what: str, max_bytes: int) -> bytes:
    try:
        async with asyncio.timeout(limits.STALLED_SECONDS):
            return await request.clone(client_max_size=max_bytes).read()
    except web.HTTPRequestEntityTooLarge:
        raise Refusal(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"{what} may be {max_bytes:,} bytes at most.") from None
