"""A connection to a box that gives the token to nobody else.

The box's certificate is self-signed, so no authority vouches for it. Instead the box's 401 carries a proof, made from
the token and that certificate. An impostor can neither make one for its own certificate nor use the box's.
"""

import asyncio
import contextlib
import hmac
import ssl
from collections.abc import AsyncIterator
from http import HTTPStatus
from pathlib import Path
from urllib.parse import parse_qs

import aiohttp
from yarl import URL

from ...capture.errors import UserError
from ..server.access.credentials import (
    PROOF_HEADER,
    Credentials,
    certificate_identity,
    checked_token,
    port_identity,
    proof,
)
from ..server.access.network import PLAIN_HOSTS

_CONNECT_SECONDS = 10.0
_ANSWER_SECONDS = 120.0  # a box whose worker has crashed warms up another before it answers


def root_of(url: str) -> URL:
    try:
        root = URL(url)
    except ValueError:
        root = URL()
    if root.scheme not in ("http", "https") or not root.host:
        raise UserError("The URL must be the one that `walksplat serve` prints, such as https://192.168.1.20:8443.")
    if root.scheme == "http" and root.host not in PLAIN_HOSTS:
        raise UserError("Over plain http, others on the network could read the token. Use https.")
    return root.origin()


def token_in(url: str) -> str | None:
    return next(iter(parse_qs(url.partition("#")[2]).get("token", [])), None)


@contextlib.asynccontextmanager
async def connect(url: str, token: str | None, data: Path | None = None) -> AsyncIterator[aiohttp.ClientSession]:
    """Without a token, here or in the URL, it takes that of the server that last used the folder `data`."""
    root = root_of(url)
    named = token or token_in(url)
    saved = data and Credentials(data).link()
    token = named or (token_in(saved) if saved else None)
    if not token:
        raise UserError("The box needs its token. Give the whole link that `walksplat serve` prints, or --token.")
    try:
        check = await _trust(root, checked_token(token), named=bool(named))
        async with _session(root, check, {"Authorization": f"Bearer {token}"}) as session:
            yield session
    except (aiohttp.ClientError, ConnectionError, TimeoutError) as error:
        reason = getattr(error, "strerror", None) or type(error).__name__
        raise UserError(f"The box at {root} does not answer ({reason}). Is `walksplat serve` running?") from None


async def check_reply(response: aiohttp.ClientResponse) -> None:
    """Raises the box's own sentence."""
    if response.status >= HTTPStatus.MULTIPLE_CHOICES:
        ours = response.content_type == "application/json"
        sentence = (await response.json()).get("error") if ours else None
        raise UserError(sentence or f"The server answered {response.status} {response.reason}.")


async def _trust(root: URL, token: str, named: bool) -> aiohttp.Fingerprint | bool:
    """How to check the box's certificate. A token that the user did not name goes only to a box that proves itself."""
    assert root.host and root.port
    check: aiohttp.Fingerprint | bool = True
    if root.scheme == "http":
        if named:
            return True
        identity = port_identity(root.port)
    else:
        try:
            pem = await asyncio.to_thread(ssl.get_server_certificate, (root.host, root.port), timeout=_CONNECT_SECONDS)
        except OSError as error:
            raise ConnectionError(error.errno, error.strerror) from error
        identity = certificate_identity(pem.encode())
        check = aiohttp.Fingerprint(identity)
    async with _session(root, check) as session, session.get("/whip", allow_redirects=False) as response:
        offered = response.headers.get(PROOF_HEADER, "")
    if hmac.compare_digest(offered.encode(errors="replace"), proof(token, identity).encode()):
        return check
    if named:  # perhaps it is behind a proxy whose certificate an authority vouches for
        with contextlib.suppress(aiohttp.ClientSSLError):
            async with _session(root, True) as session, session.get("/whip", allow_redirects=False):
                return True
    raise UserError(
        f"The token is wrong, or {root} is not your box, so the token was not sent. "
        "Give the whole link that `walksplat serve` prints."
    )


def _session(
    root: URL, check: aiohttp.Fingerprint | bool, headers: dict[str, str] | None = None
) -> aiohttp.ClientSession:
    timeout = aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS, sock_read=_ANSWER_SECONDS)
    return aiohttp.ClientSession(root, connector=aiohttp.TCPConnector(ssl=check), headers=headers, timeout=timeout)
