"""A certificate that signs itself, with its key. A client takes the certificate itself as its authority."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import NameOID

from scheduler.kube.connection.tls import load_key_pair

_LIFETIME = timedelta(days=365)
_CLOCK_SKEW = timedelta(hours=1)


def pem_of(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())


@dataclass(frozen=True)
class KeyPair:
    """Both are PEM."""

    certificate: bytes
    key: bytes

    @classmethod
    def make(cls, *hosts: x509.GeneralName) -> Self:
        key, serial, now = (
            ec.generate_private_key(ec.SECP256R1()),
            x509.random_serial_number(),
            datetime.now(UTC),
        )
        # OpenSSL finds an authority by its subject, so two in one bundle must not share theirs.
        name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"loadline-{serial:x}")])
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), serial)
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + _LIFETIME)
            .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
            .sign(key, hashes.SHA256())
        )
        return cls(certificate.public_bytes(Encoding.PEM), pem_of(key))

    def life_left(self, host: str) -> float:
        """The share of its lifetime that is still to come. 0 if it cannot serve that host now."""
        try:
            certificate = x509.load_pem_x509_certificate(self.certificate)
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
            self.serving()
        except Exception:
            # The errors that damage can raise have no other class in common.
            return 0.0
        now = datetime.now(UTC)
        return (end - now) / (end - start) if x509.DNSName(host) in names and start <= now < end else 0.0

    def serving(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        load_key_pair(context, self.certificate, self.key)
        return context
