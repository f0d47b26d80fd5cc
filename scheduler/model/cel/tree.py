"""An expression's syntax tree, with its macros expanded."""

from typing import NamedTuple


class Constant(NamedTuple):
    encoded: bytes
    text: str | None = None


class Name(NamedTuple):
    name: str


class Select(NamedTuple):
    operand: "Node"
    field: str
    tests_presence: bool = False


class Call(NamedTuple):
    """A method's receiver is its first argument."""

    function: str
    arguments: tuple["Node", ...]
    is_method: bool = False


class ListOf(NamedTuple):
    items: tuple["Node", ...]
    encoded_optionals: bytes = b""


class Entry(NamedTuple):
    key: "Node"
    value: "Node"
    is_optional: bool


class MapOf(NamedTuple):
    entries: tuple[Entry, ...]


class Bind(NamedTuple):
    name: str
    value: "Node"
    body: "Node"


class Loop(NamedTuple):
    variable: str
    over: "Node"
    accumulator: str
    start: "Node"
    condition: "Node"
    step: "Node"
    result: "Node"


Node = Constant | Name | Select | Call | ListOf | MapOf | Bind | Loop


def text_of(node: Node) -> str | None:
    """The value of a string literal."""
    return node.text if isinstance(node, Constant) else None
