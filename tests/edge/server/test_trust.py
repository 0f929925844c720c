"""The certificate, and a sender that gives its token only to the box. 127.0.0.2 is loopback, but gets HTTPS."""

import asyncio
import contextlib
import ssl
import stat
from datetime import timedelta

import aiohttp
import pytest
from aiohttp import web

from walksplat.capture.errors import UserError
from walksplat.edge.client.connection import connect
from walksplat.edge.server.access import credentials
from walksplat.edge.server.access.credentials import PROOF_HEADER, Credentials, checked_token
from walksplat.edge.server.access.listening import OwnCertificate, Site
from walksplat.edge.server.box import Box
from walksplat.edge.server.library import Library
from walksplat.edge.server.worker.messages import Setup
from walksplat.edge.settings import Settings

HOST, TOKEN = "127.0.0.2", "a+token/with=signs"


@contextlib.asynccontextmanager
async def serving(data, host=HOST, own=None):
    """A site whose worker is never started."""
    site = Site(host, 0, TOKEN, Credentials(data), own)
    Credentials(data).save_link(site.link)
    async with site.serving(Box(Library(data, data), Setup(Settings()), terminal=None)):
        yield site


@contextlib.asynccontextmanager
async def impostor(host, certificate, copied_proof):
    """Yields its URL, and the Authorization headers that it has been sent."""
    seen = []

    async def refuse(request):
        seen.extend(request.headers.getall("Authorization", []))
        return web.Response(status=401, headers={PROOF_HEADER: copied_proof})

    tls = certificate and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if tls:
        tls.load_cert_chain(certificate)
    runner = web.ServerRunner(web.Server(refuse))
    await runner.setup()
    await web.TCPSite(runner, host, 0, ssl_context=tls).start()
    yield f"{'https' if tls else 'http'}://{host}:{runner.addresses[0][1]}", seen
    await runner.cleanup()


async def status_through(url, token=None, data=None):
    async with connect(url, token, data) as session, session.get("/api/scans") as response:
        return response.status


def test_a_sender_gets_in_with_the_link_the_token_or_the_data_folder(tmp_path):
    async def check():
        async with serving(tmp_path) as site:
            assert site.url.startswith("https://")
            assert await status_through(site.link) == 200
            assert await status_through(site.url, TOKEN) == 200
            assert await status_through(site.url, data=tmp_path) == 200
            with pytest.raises(UserError, match="token is wrong"):
                await status_through(site.url, "another")
            with pytest.raises(UserError, match="needs its token"):
                await status_through(site.url, data=tmp_path / "unused")
        with pytest.raises(UserError, match="does not answer"):
            await status_through(site.link)

    asyncio.run(check())


@pytest.mark.parametrize("host", [HOST, "127.0.0.1"])
def test_an_impostor_that_repeats_the_boxs_proof_gets_no_token(tmp_path, host):
    async def check():
        (tmp_path / "other").mkdir()
        certificate = Credentials(tmp_path / "other").certificate([host]) if host == HOST else None
        async with serving(tmp_path, host) as site, aiohttp.ClientSession() as session:
            async with session.get(f"{site.url}whip", ssl=False) as refusal:
                copied_proof = refusal.headers[PROOF_HEADER]
            async with impostor(host, certificate, copied_proof) as (url, seen):
                with pytest.raises(UserError, match="not your box"):
                    await status_through(url, TOKEN if certificate else None, tmp_path)
        assert seen == []

    asyncio.run(check())


@pytest.mark.parametrize(
    ("url", "cause"), [("http://127.0.0.2:1", "Use https"), ("127.0.0.2", "URL"), ("http://[", "URL")]
)
def test_an_unsafe_or_malformed_url_is_refused(url, cause):
    with pytest.raises(UserError, match=cause):
        asyncio.run(status_through(url, TOKEN))


def test_a_users_own_certificate_is_served_and_passes_strict_checking(tmp_path):
    async def check():
        own = Credentials(tmp_path).certificate(["127.0.0.1"]).rename(tmp_path / "own.pem")
        async with (
            serving(tmp_path, "127.0.0.1", OwnCertificate(own, None)) as site,
            aiohttp.ClientSession() as session,
        ):
            async with session.get(f"{site.url}whip", ssl=ssl.create_default_context(cafile=own)) as response:
                assert response.status == 401
            assert await status_through(site.link) == 200
        own.write_text("not a certificate")
        with pytest.raises(UserError, match="PEM"):
            Site(HOST, 0, TOKEN, own=OwnCertificate(own, None))

    asyncio.run(check())


def test_the_certificate_is_kept_until_an_address_is_new_or_its_end_is_near(tmp_path, monkeypatch):
    def certificate(*hosts):
        return Credentials(tmp_path).certificate(list(hosts)).read_bytes()

    first = certificate("192.168.1.5", "localhost")
    assert certificate("192.168.1.5", "localhost") == certificate("localhost") == first
    moved = certificate("192.168.1.6")
    assert moved != first
    monkeypatch.setattr(credentials, "_RENEWAL_MARGIN", timedelta(days=366))
    assert certificate("192.168.1.6") != moved


def test_secrets_last_and_are_for_their_owner_alone(tmp_path):
    kept = Credentials(tmp_path)
    assert len(kept.token()) >= 32
    assert kept.token() == Credentials(tmp_path).token()
    kept.certificate(["localhost"])
    kept.save_link("link")
    assert sorted(stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")) == [0o600, 0o600, 0o600, 0o700]


@pytest.mark.parametrize("token", ["", " ", "two words", "line\n", "é", "x" * 257])
def test_a_token_must_fit_a_header(token):
    with pytest.raises(UserError):
        checked_token(token)
