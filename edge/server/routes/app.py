"""The web application: who gets in, how errors look, and the page."""

import hashlib
import hmac
import logging
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from ....capture.errors import UserError
from ..access.credentials import PROOF_HEADER
from ..box import Box
from ..errors import DISK_FULL, Refusal, describe
from .downloads import DownloadRoutes
from .scans import ScanRoutes
from .uploads import UploadRoutes
from .whip import SIZE_HEADER, WhipRoutes

STATIC = Path(__file__).resolve().parents[2] / "static"

_STATIC_ROUTES = ("page", "static")
_RETRY_SECONDS = 10
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self' blob: data:; script-src 'self' blob: 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Server": "walksplat",
}
# Any page may be a WHIP sender. That is safe because the token is never in a cookie.
_WHIP_HEADERS = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": f"Location, {SIZE_HEADER}"}

logger = logging.getLogger(__name__)


class Gate:
    """Lets only the static files, a download's secret address and a browser's preflight through without the token."""

    def __init__(self, token: str) -> None:
        self.proof = ""  # that we know the token, for a sender that cannot trust our certificate
        self._digest = _digest(token)

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        preflight = request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        known = hmac.compare_digest(_digest(token.strip()), self._digest) and scheme.lower() == "bearer"
        if (
            known
            or _is_static(request)
            or request.match_info.route.name == "download"
            or (preflight and _is_whip(request))
        ):
            return await handler(request)
        response = _error(HTTPStatus.UNAUTHORIZED, "The token is wrong or missing. Scan the box's QR code again.")
        response.headers.update({"WWW-Authenticate": 'Bearer realm="walksplat"', PROOF_HEADER: self.proof})
        return response


def make_app(box: Box, gate: Gate, media_addresses: Callable[[str], list[str]]) -> web.Application:
    app = web.Application(middlewares=[gate.check, _errors_as_json])
    for routes in (WhipRoutes(box, media_addresses), ScanRoutes(box), UploadRoutes(box), DownloadRoutes(box)):
        app.add_routes(routes.table())
    app.router.add_get("/", _static_file, name="page")
    app.router.add_get(r"/static/{name:[\w-][\w.-]{0,99}}", _static_file, name="static")
    app.on_response_prepare.append(_add_headers)
    return app


async def _static_file(request: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC / request.match_info.get("name", "index.html"))


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        return _error(refusal.status, str(refusal))
    except UserError as error:
        return _error(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
    except web.HTTPError as error:
        response = _error(error.status, f"{error.reason}.")
        response.headers.update({name: value for name, value in error.headers.items() if name == "Allow"})
        return response
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        return _error(HTTPStatus.REQUEST_TIMEOUT, "The request stopped halfway.")
    except Exception as error:
        problem = describe(error)
        logger.error("%s %r failed. %s", request.method, request.path, problem, exc_info=not isinstance(error, OSError))
        full = problem == DISK_FULL
        return _error(HTTPStatus.INSUFFICIENT_STORAGE if full else HTTPStatus.INTERNAL_SERVER_ERROR, problem)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS | _WHIP_HEADERS if _is_whip(request) else _HEADERS)
    response.headers["Cache-Control"] = "no-cache" if _is_static(request) else "no-store"


def _error(status: int, sentence: str) -> web.Response:
    headers = {"Retry-After": str(_RETRY_SECONDS)} if status == HTTPStatus.SERVICE_UNAVAILABLE else {}
    return web.json_response({"error": sentence}, status=status, headers=headers)


def _is_static(request: web.Request) -> bool:
    return request.match_info.route.name in _STATIC_ROUTES


def _is_whip(request: web.Request) -> bool:
    return request.path.split("/")[1:2] == ["whip"]


def _digest(token: str) -> bytes:
    """Of one length, so that comparing two says nothing about either."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
