"""What is known of a value before there is a device: how large it can be, and what it may hold."""

from functools import reduce
from typing import NamedTuple

from scheduler.model.cel.errors import too_costly, too_deep

_MAX_BULK = 2_000_000
_MAX_DEPTH = 8
# An element takes about as long to handle as this many characters.
_ELEMENT_BULK = 20


class Shape(NamedTuple):
    """Upper bounds, all of them."""

    # Characters or elements.
    length: int = 0
    # A list's elements or a map's values.
    item: "Shape | None" = None
    key: "Shape | None" = None
    # Whether it may be a quantity or a version.
    is_tagged: bool = False
    # How many optionals it may be wrapped in.
    wrappers: int = 0

    def bulk(self) -> int:
        if self.item is None:
            return self.length
        return self.length * (_ELEMENT_BULK + self.item.bulk() + (self.key.length if self.key else 0))

    def hides_tagged(self) -> bool:
        """Whether a quantity or a version may be inside it."""
        inside = self.item is not None and (self.item.is_tagged or self.item.hides_tagged())
        return inside or (self.is_tagged and self.wrappers > 0)

    def wrapped(self, times: int = 1) -> "Shape":
        return self._replace(wrappers=max(0, self.wrappers + times))

    def member(self) -> "Shape":
        return (self.item or SCALAR).wrapped(self.wrappers)

    def loop_variable(self) -> "Shape":
        return self.key or self.item or SCALAR


SCALAR = Shape()
TAGGED = Shape(is_tagged=True)
# The API server's limits: 32 names a device, and 64 characters a name, domain or value.
TEXT = Shape(64)
DOMAIN = Shape(32, Shape(64, is_tagged=True), TEXT)
DOMAINS = Shape(32, DOMAIN, TEXT)


def either(*shapes: Shape) -> Shape:
    return reduce(_either, shapes) if shapes else SCALAR


def bounded(shape: Shape) -> Shape:
    inner = shape.item
    for _ in range(_MAX_DEPTH):
        inner = inner and inner.item
    if inner:
        raise too_deep()
    if shape.bulk() > _MAX_BULK:
        raise too_costly("it could build a huge string or list")
    return shape


def _either(one: Shape, other: Shape) -> Shape:
    item = _either(one.item, other.item) if one.item and other.item else one.item or other.item
    # A loop over what may be a list or a map may meet elements or keys.
    is_map = one.key or other.key
    key = _either(one.loop_variable(), other.loop_variable()) if is_map else None
    is_tagged = one.is_tagged or other.is_tagged
    return Shape(max(one.length, other.length), item, key, is_tagged, max(one.wrappers, other.wrappers))
