"""Flag values written as Kubernetes' own programs take them."""

import re
from typing import Any, NamedTuple

import click

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_DNS_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|s|m|h)")


class Address(NamedTuple):
    host: str
    port: int


class Duration(click.ParamType[float]):
    """Gives seconds."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(value))
        if _PART.sub("", value) or not seconds:
            self.fail(f"{value!r} is not a duration above zero, such as 500ms, 15s or 1h30m", param, ctx)
        return seconds


class HostAndPort(click.ParamType[Address]):
    name = "host:port"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Address:
        # At the last colon, since a pod's IPv6 address arrives without brackets.
        match = re.fullmatch(r"\[?([^\[\]\s/]*)\]?:([0-9]{1,5})", value)
        if not match or int(match[2]) > 65535:
            self.fail(f"{value!r} is not an address and a port, such as 127.0.0.1:8888", param, ctx)
        return Address(match[1] or "0.0.0.0", int(match[2]))


class ObjectName(click.ParamType[str]):
    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if len(value) > 253 or not re.fullmatch(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*", value):
            self.fail(
                f"{value!r} is not a Kubernetes name: use lower-case letters, digits, - and .", param, ctx
            )
        return str(value)
