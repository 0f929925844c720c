"""Without the token there is nothing but the page, and with it, nothing outside the library or past a limit."""

import random
import re
import shutil
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from support.phones import Phone
from walksplat.edge.server import limits

SDP = {"Content-Type": "application/sdp"}
SCAN_PATHS = (
    "",
    "/stream",
    "/refine",
    "/disk",
    "/footage",
    "/scene.spz",
    "/scene.glb",
    "/thumbnail.jpg",
    "/keyframes/0.jpg",
)


def raw_exchange(server, request):
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
        connection.sendall(request.encode("latin-1"))
        return connection.recv(4096)


def test_everything_but_the_page_needs_the_token(server, scan_id):
    paths = [
        "/whip",
        f"/whip/{scan_id}",
        f"/whip/{scan_id}/frames",
        "/api/scans",
        "/api/uploads",
        "/nowhere",
        "/static/../api/scans",
    ]
    paths += [f"/api/scans/{scan_id}{rest}" for rest in SCAN_PATHS] + [f"/api/scans?token={server.token}"]
    for path in paths:
        for method in ("GET", "HEAD", "POST", "PATCH", "DELETE", "OPTIONS"):
            reply = server.request(method, path, headers={"Authorization": None})
            assert (reply.status, reply.headers["WWW-Authenticate"][:6]) == (401, "Bearer"), (method, path)
    for wrong in (
        "Bearer",
        f"Bearer {server.token[:-1]}",
        f"Bearer {server.token}x",
        f"Basic {server.token}",
        "Bearer é",
    ):
        assert server.request("GET", "/api/scans", headers={"Authorization": wrong}).status == 401
    assert server.request("GET", "/api/scans", headers={"Authorization": f"bearer {server.token}"}).status == 200
    page = server.request("GET", "/", headers={"Authorization": None})
    assert page.status != 401
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]


def test_a_preflight_is_answered_for_whip_alone(server):
    preflight = {"Authorization": None, "Origin": "http://127.0.0.1:1", "Access-Control-Request-Method": "POST"}
    reply = server.request("OPTIONS", "/whip", headers=preflight)
    assert (reply.status, reply.headers["Accept-Post"]) == (200, "application/sdp")
    assert "Authorization" in reply.headers["Access-Control-Allow-Headers"]
    assert "Location" in reply.headers["Access-Control-Expose-Headers"]
    refusal = server.request("OPTIONS", "/api/scans", headers=preflight)
    assert (refusal.status, refusal.headers["Access-Control-Allow-Origin"]) == (401, None)


def test_whip_answers_other_methods_as_the_standard_asks(server, scan_id):
    assert server.request("GET", "/whip").status == server.request("GET", f"/whip/{scan_id}").status == 204
    assert server.request("PATCH", f"/whip/{scan_id}", b"").status == 405
    assert server.request("DELETE", "/whip/nothing").status == 404


def test_no_id_reaches_outside_the_data_folder(server, finished_scan):
    outside = shutil.copytree(finished_scan, server.data.parent / "outside")
    (server.data / "link").symlink_to(outside)
    absolute = str(outside).replace("/", "%2F")
    for scan_id in ("..", "%2E%2E", "..%2Foutside", absolute, "link", ".access", "a%00", "%ff", "x" * 300):
        for method, rest in (("GET", ""), ("GET", "/scene.ply"), ("POST", "/refine"), ("DELETE", "")):
            assert server.request(method, f"/api/scans/{scan_id}{rest}").status == 404, (scan_id, rest)
    for name in ("..%2Fsettings.py", "../settings.py", "%2Fetc%2Fpasswd", ".."):
        assert server.request("GET", f"/static/{name}").status == 404
    assert (outside / "scene.ply").exists()
    (server.data / "link").unlink()


def test_bad_offers_are_refused_and_start_no_scan(server):
    with Phone(server) as phone:
        offer = phone.offer
    video = offer[offer.index("m=video") :]
    for body, headers, status in [
        (offer, {"Content-Type": "text/plain"}, 415),
        ("", SDP, 400),
        ("hello", SDP, 400),
        ("m=video\r\n", SDP, 400),
        (re.sub(r"a=ice-pwd.*\n", "", offer), SDP, 400),
        (re.sub(r"a=fingerprint.*\n", "", offer), SDP, 400),
        (offer.replace("sendonly", "recvonly"), SDP, 422),
        (offer.replace("H264", "AV1"), SDP, 422),
        (offer + video.replace("a=mid:0", "a=mid:1"), SDP, 422),
        (offer + "a=x\r\n" * (limits.OFFER_BYTES // 5), SDP, 413),
    ]:
        reply = server.request("POST", "/whip", body.encode(), headers)
        assert (reply.status, bool(reply.json()["error"])) == (status, True), body[:2000]
    assert server.scans() == []


def test_no_damage_to_an_offer_breaks_the_server(server):
    with Phone(server, data_channel=True) as phone:
        assert phone.post().status == 201  # the box is now busy, so a sound offer gets 503
        chance = random.Random(0)
        for _ in range(150):
            words = re.split(r"(\W)", phone.offer)
            for _ in range(chance.randint(1, 6)):
                words[chance.randrange(len(words))] = chance.choice(["", "-1", "9" * 30, "\n", "é", *words])
            assert phone.post("".join(words)).status in (400, 422, 503), "".join(words)


def test_an_oversized_upload_is_refused_before_its_body(server):
    head = f"POST /api/uploads HTTP/1.1\r\nHost: box\r\nAuthorization: Bearer {server.token}\r\n"
    head += f"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: {limits.UPLOAD_BYTES + 1}\r\n\r\n"
    assert raw_exchange(server, head).startswith(b"HTTP/1.1 413")


def test_an_upload_of_bad_parts_is_refused(server):
    cut_short = b'--b\r\nContent-Disposition: form-data; name="f"; filename="a.mp4"\r\n\r\nhalf'
    for body, kind in [
        (b"x", "; boundary=b"),
        (b"x", ""),
        (cut_short, "; boundary=b"),
        (b"--b\r\n\r\n", "; boundary=b"),
    ]:
        assert (
            server.request("POST", "/api/uploads", body, {"Content-Type": f"multipart/form-data{kind}"}).status == 400
        )
    assert server.scans() == []


@pytest.mark.parametrize("ending", ["\x00\r\n\r\n", "x" * 10_000 + "\r\n\r\n"], ids=["bad byte", "too long"])
def test_a_malformed_request_is_not_logged_with_its_token(server, ending):
    reply = raw_exchange(
        server, f"GET /api/scans HTTP/1.1\r\nHost: box\r\nAuthorization: Bearer {server.token}{ending}"
    )
    assert b" 400 " in reply.splitlines()[0]
    assert server.token not in server.log


def test_the_server_process_stays_light():
    check = "import sys, walksplat.edge.demo; print(*{'numba', 'onnxruntime', 'pycolmap', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == ""
