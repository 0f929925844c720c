"""What `serve` tells a person, so that their phone gets in."""

import sys
from pathlib import Path

import segno
from yarl import URL

from .network import PLAIN_HOSTS

_DARK_ON_LIGHT, _PLAIN = "\x1b[97;40m", "\x1b[0m"  # the code's light squares are drawn, whatever the terminal's theme
_WARNING_TAPS = """\
The phone warns of a certificate that this box made itself. To pass the warning, once:
  Safari on iPhone:   Show Details, "visit this website", Visit Website
  Chrome on Android:  Advanced, Proceed"""


def show_link(link: str) -> None:
    if URL(link).host in PLAIN_HOSTS:
        print(f"On this machine, open {link}", flush=True)
        return
    print(_DARK_ON_LIGHT, end="")
    segno.make_qr(link, error="l").terminal(compact=True, border=2)
    print(f"{_PLAIN}Scan the code with a phone on the same Wi-Fi, or open {link}\n{_WARNING_TAPS}", flush=True)


def invite(link: str, data: Path) -> None:
    """Output that is not a terminal is a log, and gets no token."""
    print(f"Listening on {URL(link).with_fragment(None)}, with scans in {data}", flush=True)
    if sys.stdout.isatty():
        show_link(link)
    else:
        print(f"For the QR code and the link with the token, run: walksplat invite --data {data}", flush=True)
