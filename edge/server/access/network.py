"""Which of this machine's addresses a phone can reach. Nothing here sends a packet."""

import re
from dataclasses import dataclass
from ipaddress import IPv4Interface, IPv4Network
from pathlib import Path

import ifaddr

ALL_INTERFACES = "0.0.0.0"
LOOPBACK = "127.0.0.1"
PLAIN_HOSTS = (LOOPBACK, "localhost", "::1")  # browsers allow the camera there without TLS

# Containers, virtual machines, VPNs, and a Jetson's USB link.
_UNREACHABLE_NAME = re.compile(
    r"docker|br-|veth|virbr|vmnet|vbox|lx[cd]|podman|cni|flannel|cali|bridge\d{3}"
    r"|u?tun|tap|wg|tailscale|zt|ppp|ipsec|nordlynx|proton|l4tbr|usb|rndis"
)
_UNREACHABLE_NETWORKS = (IPv4Network("100.64.0.0/10"), IPv4Network("169.254.0.0/16"), IPv4Network("192.168.55.1/32"))
_ROUTES = Path("/proc/net/route")


@dataclass(frozen=True)
class Interface:
    name: str
    address: IPv4Interface
    has_default_route: bool = False

    @property
    def unreachable(self) -> bool:
        return (
            bool(_UNREACHABLE_NAME.match(self.name))
            or self.address.network.num_addresses <= 2  # the end of a tunnel
            or any(self.address.ip in network for network in _UNREACHABLE_NETWORKS)
        )


def best_first(interfaces: list[Interface]) -> list[str]:
    """The addresses that a phone may reach, likeliest first. The unlikely ones count only if there is no other."""
    outward = [interface for interface in interfaces if not interface.address.ip.is_loopback]
    likely = [interface for interface in outward if not interface.unreachable] or outward
    likely.sort(key=lambda it: (not it.address.ip.is_private, not it.has_default_route, not it.name.startswith("wl")))
    return [str(interface.address.ip) for interface in likely]


def lan_addresses() -> list[str]:
    routes = [line.split() for line in _ROUTES.read_text().splitlines()] if _ROUTES.exists() else []
    default = {name for name, destination, *_ in routes if destination == "00000000"}
    return best_first(
        [
            Interface(adapter.name, IPv4Interface((ip.ip, ip.network_prefix)), adapter.name in default)
            for adapter in ifaddr.get_adapters()
            for ip in adapter.ips
            if ip.is_IPv4
        ]
    )
