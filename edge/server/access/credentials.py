"""The token and the certificate, kept in the data folder for its owner alone."""

import hashlib
import re
import secrets
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ....capture.atomic import replacing
from ....capture.errors import UserError

PROOF_HEADER = "Walksplat-Proof"

_TOKEN_BYTES = 16
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{1,256}")  # what a bearer token may hold
_LIFETIME = timedelta(days=365)  # Apple refuses more than 825
_RENEWAL_MARGIN = timedelta(days=30)
_CLOCK_SLACK = timedelta(days=1)


def new_token() -> str:
    return secrets.token_hex(_TOKEN_BYTES)


def checked_token(token: str) -> str:
    if not _TOKEN.fullmatch(token):
        raise UserError("A token has 1 to 256 letters, digits and characters from ._~+/=-")
    return token


def proof(token: str, identity: bytes) -> str:
    """Shows that whoever has this identity (a certificate) knows the token. It is slow, to make guessing dear."""
    return hashlib.scrypt(token.encode(), salt=b"walksplat" + identity, n=2**14, r=8, p=1, dklen=32).hex()


def certificate_identity(pem: bytes) -> bytes:
    """The SHA-256 fingerprint of the first certificate."""
    return x509.load_pem_x509_certificates(pem)[0].fingerprint(hashes.SHA256())


def port_identity(port: int) -> bytes:
    """On loopback there is no certificate, but only one program can hold a port."""
    return f"port {port}".encode()


def load_certificate(context: ssl.SSLContext, certificate: Path, key: Path | None) -> bytes:
    """Makes new connections use this certificate, and returns its identity."""
    try:
        context.load_cert_chain(certificate, key, password="")
        return certificate_identity(certificate.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{certificate} and its key must be a matching PEM pair with no password ({error}).") from error


class Credentials:
    def __init__(self, data: Path) -> None:
        self._folder = data / ".access"

    def token(self) -> str:
        path = self._folder / "token"
        if not path.exists():
            self._write(path, new_token().encode())
        return checked_token(path.read_text().strip())

    def link(self) -> str | None:
        """The address of the page, with the token, as the server last gave it."""
        path = self._folder / "link"
        return path.read_text() if path.exists() else None

    def save_link(self, link: str) -> None:
        self._write(self._folder / "link", link.encode())

    def certificate(self, hosts: list[str]) -> Path:
        """A file with a key and a self-signed certificate. It is kept while it can be, since phones remember it."""
        path = self._folder / "certificate-and-key.pem"
        names = [_general_name(host) for host in hosts]
        if not (path.exists() and _still_serves(path.read_bytes(), names)):
            self._write(path, _self_signed(names))
        return path

    def _write(self, path: Path, content: bytes) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with replacing(path) as temporary:
            temporary.touch(mode=0o600)
            temporary.write_bytes(content)


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())


def _still_serves(pem: bytes, names: list[x509.GeneralName]) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(pem)
        covered = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, x509.ExtensionNotFound):
        return False
    in_date = certificate.not_valid_before_utc <= datetime.now(UTC) < certificate.not_valid_after_utc - _RENEWAL_MARGIN
    return in_date and set(names) <= set(covered)


def _self_signed(names: list[x509.GeneralName]) -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "walksplat")])
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SLACK)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return certificate.public_bytes(pem) + key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
