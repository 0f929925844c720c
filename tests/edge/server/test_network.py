"""The address in the QR code."""

import os
import pty
import re
import select
import signal
import subprocess
from ipaddress import IPv4Interface

import cv2
import numpy as np
import pytest

from support.serving import PATIENCE_SECONDS, QUICK, command
from walksplat.edge.server.access.network import Interface, best_first

CLUTTER = {
    "lo": "127.0.0.1/8",
    "docker0": "172.17.0.1/16",
    "br-3f2a": "172.18.0.1/16",
    "virbr0": "192.168.122.1/24",
    "l4tbr0": "192.168.55.1/24",
    "tailscale0": "100.101.1.2/32",
    "office-vpn": "10.8.0.2/32",
    "eth1": "169.254.3.4/16",
}


def chosen(addresses, default=None):
    return best_first([Interface(name, IPv4Interface(address), name == default) for name, address in addresses.items()])


def test_the_lan_beats_containers_tunnels_and_usb_links():
    assert chosen(CLUTTER | {"wlP1p1s0": "192.168.1.20/24"}) == ["192.168.1.20"]
    assert chosen({"tun0": "10.9.0.2/24", "enp3s0": "172.20.1.2/16"}, default="tun0") == ["172.20.1.2"]


def test_of_two_lans_the_one_with_the_router_comes_first_and_then_wifi():
    both = {"eth0": "10.0.0.5/24", "wlan0": "192.168.1.20/24"}
    assert chosen(both, default="eth0") == ["10.0.0.5", "192.168.1.20"]
    assert chosen(both) == ["192.168.1.20", "10.0.0.5"]


def test_an_unlikely_address_is_better_than_none():
    assert chosen({"lo": "127.0.0.1/8", "l4tbr0": "192.168.55.1/24"}) == ["192.168.55.1"]
    assert chosen({"lo": "127.0.0.1/8"}) == []


def read_code(screen):
    rows = re.findall(r"[█▀▄ ]{20,}", screen)
    light = np.array([[cell in half for cell in row] for row in rows for half in ("█▀", "█▄")])
    picture = np.pad(light[: light.shape[1]], 4, constant_values=True).repeat(8, 0).repeat(8, 1)
    return cv2.QRCodeDetectorAruco().detectAndDecode(picture.astype(np.uint8) * 255)[0]


def test_serve_by_default_shows_a_code_for_the_lan_and_follows_a_new_address(tmp_path, video):
    """In a network namespace of its own, which no packet leaves."""
    network = (
        "ip link set lo up && ip link add docker0 type veth peer name eth0 && ip link set eth0 up && "
        "ip link set docker0 up && ip addr add 172.17.0.1/16 dev docker0 && ip addr add 192.168.7.2/24 dev eth0"
    )
    if subprocess.run(f"unshare -rn sh -c '{network}'", shell=True, capture_output=True).returncode:
        pytest.skip("needs `ip`, and leave to make a network namespace")

    def next_screen():
        screen = b""
        while b"Proceed" not in screen:
            assert select.select([terminal], [], [], PATIENCE_SECONDS)[0]
            screen += os.read(terminal, 65536)
        return screen.decode()

    serve = command("serve", "--data", tmp_path, *QUICK, limits={"ADDRESS_CHECK_SECONDS": 0.2})
    terminal, theirs = pty.openpty()
    with subprocess.Popen(
        ["unshare", "-rn", "sh", "-c", f'{network} && exec "$@"', "sh", *serve], stdout=theirs
    ) as box:
        os.close(theirs)
        inside = ["nsenter", "-t", str(box.pid), "-U", "-n", "--preserve-credentials"]
        try:
            token = re.fullmatch(r"https://192\.168\.7\.2:8443/#token=(\w+)", read_code(next_screen()))[1]
            certificate = (tmp_path / ".access" / "certificate-and-key.pem").read_bytes()
            move = "ip addr add 192.168.8.3/24 dev eth0 && ip addr del 192.168.7.2/24 dev eth0"
            subprocess.run([*inside, "sh", "-c", move], check=True)
            link = read_code(next_screen())
            assert link == f"https://192.168.8.3:8443/#token={token}"
            assert (tmp_path / ".access" / "certificate-and-key.pem").read_bytes() != certificate
            subprocess.run([*inside, *command("send", video, link)], check=True)
        finally:
            box.send_signal(signal.SIGTERM)
    os.close(terminal)
