"""Who may call the extender's routes."""

from dataclasses import dataclass

from aiohttp import web

from scheduler.server.calls import BadCall
from scheduler.server.tls import Tls, common_name

_HOW_TO_OPEN = (
    "off a loopback address, the extender needs a client certificate: start Loadline with --tls-cert-file, "
    "--tls-private-key-file, --client-ca-file and, if wanted, --client-name, or else with "
    "--extender-allow-anonymous"
)


@dataclass(frozen=True)
class Access:
    tls: Tls | None
    asks_certificate: bool
    client_name: str | None
    allows_anonymous: bool

    def check(self, request: web.Request) -> None:
        if "Origin" in request.headers:
            # Or any web page could call a Loadline that runs on the same machine as the browser.
            raise BadCall("the extender takes no calls from web pages", 403)
        if not (self.tls and self.asks_certificate):
            if not self.allows_anonymous:
                raise BadCall(_HOW_TO_OPEN, 403)
            return
        # The handshake has verified it.
        peer = request.get_extra_info("peercert")
        if not peer:
            raise BadCall(
                "the extender needs a client certificate that --client-ca-file vouches for, under "
                "--client-name if that is set; --extender-allow-anonymous would take calls from anyone",
                401,
            )
        replica = self.tls.current.replica
        if self.client_name not in (None, common_name(peer)) and not (replica and replica.is_shown_by(peer)):
            raise BadCall(f'the client certificate is for "{common_name(peer)}", not for --client-name', 403)

    def is_outdated(self, request: web.Request) -> bool:
        """Whether the connection was verified by certificates that have since been replaced."""
        connection = request.get_extra_info("ssl_object")
        return bool(self.tls and connection and connection.context is not self.tls.current.serving)
