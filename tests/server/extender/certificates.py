"""A throwaway certificate authority."""

import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from scheduler.sandbox.keys import write_key

SERVICE = "loadline.loadline-system.svc"
SERVER, CLIENT = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH


def _name(common_name):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


class Authority:
    """Writes ca.crt, tls.crt and tls.key as the Secret has them, and kube-scheduler's client.crt and key."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self.folder, self._name = folder, _name(f"authority {folder.name}")
        self._key = write_key(folder / "ca.key")
        self._sign("ca", self._name, self._key, [x509.BasicConstraints(ca=True, path_length=None)], 1)
        self.issue("tls", "loadline", [SERVER, CLIENT], host=SERVICE)
        self.issue("client", "system:kube-scheduler", [CLIENT])

    def issue(self, stem, common_name, usages, *, host=None, days=1):
        extensions = [x509.ExtendedKeyUsage(usages)]
        if host:
            # The address is for the fixture's probes.
            names = [x509.DNSName(host), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]
            extensions.append(x509.SubjectAlternativeName(names))
        self._sign(stem, _name(common_name), write_key(self.folder / f"{stem}.key"), extensions, days)

    def calling(self, stem=None, *, trusting=None):
        """A client's context, which shows the certificate `stem`, if any."""
        context = ssl.create_default_context(cafile=(trusting or self).folder / "ca.crt")
        if stem:
            context.load_cert_chain(self.folder / f"{stem}.crt", self.folder / f"{stem}.key")
        return context

    def _sign(self, stem, name, key, extensions, days):
        now = datetime.datetime.now(datetime.UTC)
        start, end = now - datetime.timedelta(days=2), now + datetime.timedelta(days=days)
        builder = x509.CertificateBuilder(
            self._name, name, key.public_key(), x509.random_serial_number(), start, end
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        certificate = builder.sign(self._key, hashes.SHA256())
        (self.folder / f"{stem}.crt").write_bytes(certificate.public_bytes(serialization.Encoding.PEM))
