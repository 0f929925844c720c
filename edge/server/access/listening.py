"""Where the server listens, and with which certificate."""

import asyncio
import contextlib
import logging
import socket
import ssl
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote

from aiohttp import web
from aiohttp.http import HttpProcessingError
from yarl import URL

from ....capture.errors import UserError
from .. import limits
from ..box import Box
from ..routes.app import Gate, make_app
from .credentials import Credentials, load_certificate, port_identity, proof
from .network import ALL_INTERFACES, LOOPBACK, PLAIN_HOSTS, lan_addresses

_THREADS = 24  # a few wait on child processes for good, and the rest are for the disk
_LAST_WRITES_SECONDS = 1.0


@dataclass(frozen=True)
class OwnCertificate:
    chain: Path
    key: Path | None


class Site:
    def __init__(
        self,
        host: str,
        port: int,
        token: str,
        credentials: Credentials | None = None,
        own: OwnCertificate | None = None,
    ) -> None:
        """Takes the port at once, so that a clash shows before the slow warm-up. Port 0 picks a free one."""
        self._host, self._token, self._credentials, self._own = host, token, credentials, own
        self._socket = _bound(host, port)
        address, self._port, *_ = self._socket.getsockname()
        self._everywhere = ip_address(address).is_unspecified
        self._gate = Gate(token)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if own or host not in PLAIN_HOSTS else None
        self._hosts: list[str] = []
        self._identity = b""
        self.refresh()

    @property
    def url(self) -> str:
        scheme = "https" if self._tls else "http"
        return str(URL.build(scheme=scheme, host=self._hosts[0], port=self._port, path="/"))

    @property
    def link(self) -> str:
        """The page, with the token where browsers do not send it."""
        return f"{self.url}#token={quote(self._token, safe='')}"

    def refresh(self) -> None:
        """Follows a change of address, and renews or reloads the certificate."""
        self._hosts = [*lan_addresses(), LOOPBACK, "localhost"] if self._everywhere else [self._host]
        if self._tls is None:
            identity = port_identity(self._port)
        elif self._own:
            identity = load_certificate(self._tls, self._own.chain, self._own.key)
        else:
            assert self._credentials
            identity = load_certificate(self._tls, self._credentials.certificate(self._hosts), None)
        if identity != self._identity:
            self._identity, self._gate.proof = identity, proof(self._token, identity)

    @contextlib.asynccontextmanager
    async def serving(self, box: Box) -> AsyncIterator[None]:
        """Answers requests during the block. Afterwards, running scans are saved and their viewers told."""
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        logging.getLogger("aiohttp.server").addFilter(_is_our_fault)
        app = make_app(box, self._gate, self._media_addresses)
        runner = web.AppRunner(
            app,
            access_log=None,
            shutdown_timeout=_LAST_WRITES_SECONDS,
            auto_decompress=False,
            keepalive_timeout=limits.IDLE_SECONDS,
        )
        await runner.setup()
        try:
            await web.SockSite(runner, self._socket, ssl_context=self._tls).start()
            yield
        finally:
            await box.aclose()
            await runner.cleanup()

    def _media_addresses(self, reached: str) -> list[str]:
        """The address that the request reached is one that the video can reach. Browsers shun loopback, though."""
        return [reached, *lan_addresses()[:1]] if self._everywhere and reached == LOOPBACK else [reached]


def _bound(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host or ALL_INTERFACES, port))
    except OSError as error:
        listener.close()
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Try another --host or --port."
        ) from None
    return listener


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request with its bytes, which may hold the token, and a stranger could fill the log."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError))
