"""All that a selector can see of one device."""

from typing import NamedTuple


class Facts(NamedTuple):
    driver: str
    # "domain/name", then "int", "bool", "string" or "version", then the value.
    attributes: tuple[tuple[str, str, int | bool | str], ...]
    # "domain/name", then the quantity as text.
    capacity: tuple[tuple[str, str], ...]
    allows_multiple: bool
