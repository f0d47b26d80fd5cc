"""Throwaway keys and certificates for a control plane on 127.0.0.1."""

import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec

from scheduler.server.key_pair import KeyPair, pem_of


def write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    path.write_bytes(pem_of(key))
    return key


def write_serving_certificate(certificate_file: Path, key_file: Path) -> None:
    pair = KeyPair.make(x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("localhost"))
    certificate_file.write_bytes(pair.certificate)
    key_file.write_bytes(pair.key)
