"""Whether an address stays on this machine."""

import ipaddress


def is_loopback(host: str) -> bool:
    """Looks up no name: whoever owns one can point it here."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
