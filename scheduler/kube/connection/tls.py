"""TLS settings made from PEM in memory, since the pod can write no file."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from scheduler.kube.connection.problems import explained


@dataclass(frozen=True)
class ClientTls:
    verify: bool
    authority: bytes
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)

    def context(self) -> ssl.SSLContext:
        with explained("cannot load the cluster's certificate authority"):
            context = ssl.create_default_context(cadata=self.authority.decode("ascii", "ignore") or None)
        # Python 3.13 made this the default, and it refuses the authorities of many clusters.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not self.verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.certificate:
            with explained("cannot load the client certificate"):
                load_key_pair(context, self.certificate, self.key)
        return context


def load_key_pair(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    # The ssl module reads keys only from files.
    with _as_file(certificate) as certificate_file, _as_file(key) as key_file:
        context.load_cert_chain(certificate_file, key_file, password="")


@contextmanager
def _as_file(content: bytes) -> Iterator[str]:
    """A pipe's name. What a pipe cannot hold is cut off, and is no certificate or key."""
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb", buffering=0) as pipe:
            os.set_blocking(writing, False)
            pipe.write(content)
        yield f"/dev/fd/{reading}"
