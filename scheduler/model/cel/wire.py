"""Trees to and from `cel.expr.ParsedExpr` protobufs, the form in which the library gives and takes them."""

from collections import defaultdict
from itertools import count

from scheduler.model.cel.errors import lacking, too_costly
from scheduler.model.cel.tree import Bind, Call, Constant, Entry, ListOf, Loop, MapOf, Name, Node, Select

MAX_NODES = 1500

_TYPE_URL = "type.googleapis.com/cel.expr.ParsedExpr"
_ID, _CONSTANT, _NAME, _SELECT, _CALL, _LIST, _MAP, _LOOP = range(2, 10)
_STRING, _BYTES = 6, 7
_VARINT, _DOUBLE, _SIZED = 0, 1, 2
# `cel.bind` travels as a loop over nothing, whose variable has this name.
_UNUSED = "#unused"
_FALSE = Constant(b"\x10\x00")


def decode(serialized: bytes) -> Node:
    return _Decoder().node(_fields(_fields(serialized)[2][0])[2][0])


def encode(root: Node) -> bytes:
    return _field(1, _TYPE_URL) + _field(2, _field(2, _Encoder().node(root)))


def string(text: str) -> Constant:
    return Constant(_field(_STRING, text), text)


class _Decoder:
    def __init__(self) -> None:
        self._seen = count(1)

    def node(self, data: bytes) -> Node:
        if next(self._seen) > MAX_NODES:
            raise too_costly(f"it has more than {MAX_NODES} terms")
        outer = _fields(data)
        kind = max(outer)
        fields = _fields(outer[kind][0])
        if kind == _CONSTANT:
            if _BYTES in fields:
                raise lacking("a bytes literal")
            return Constant(outer[kind][0], _text(fields[_STRING]) if _STRING in fields else None)
        if kind == _NAME:
            return Name(_text(fields[1]))
        if kind == _SELECT:
            return Select(self.node(fields[1][0]), _text(fields[2]), 3 in fields)
        if kind == _CALL:
            return Call(_text(fields[2]), tuple(map(self.node, fields[1] + fields[3])), bool(fields[1]))
        if kind == _LIST:
            return ListOf(tuple(map(self.node, fields[1])), b"".join(fields[2]))
        if kind == _MAP:
            if 1 in fields:
                raise lacking("a message literal")
            return MapOf(tuple(self._entry(_fields(entry)) for entry in fields[2]))
        over, start, condition, step, result = (self.node(fields[number][0]) for number in (2, 4, 5, 6, 7))
        if _text(fields[1]) == _UNUSED:
            return Bind(_text(fields[3]), start, result)
        return Loop(_text(fields[1]), over, _text(fields[3]), start, condition, step, result)

    def _entry(self, fields: dict[int, list[bytes]]) -> Entry:
        return Entry(self.node(fields[3][0]), self.node(fields[4][0]), 5 in fields)


class _Encoder:
    def __init__(self) -> None:
        self._ids = count(1)

    def node(self, node: Node) -> bytes:
        return _field(_ID, next(self._ids)) + self._content(node)

    def _content(self, node: Node) -> bytes:
        match node:
            case Constant(encoded, _):
                return _field(_CONSTANT, encoded)
            case Name(name):
                return _field(_NAME, _field(1, name))
            case Select(operand, field, tests_presence):
                return _field(_SELECT, self._all(1, operand) + _field(2, field) + _field(3, tests_presence))
            case Call(function, arguments, is_method):
                receiver = self._all(1, *arguments[:is_method])
                return _field(_CALL, receiver + _field(2, function) + self._all(3, *arguments[is_method:]))
            case ListOf(items, optionals):
                return _field(_LIST, self._all(1, *items) + _field(2, optionals))
            case MapOf(entries):
                return _field(_MAP, b"".join(_field(2, self._entry(entry)) for entry in entries))
            case Bind(name, value, body):
                return self._content(Loop(_UNUSED, ListOf(()), name, value, _FALSE, Name(name), body))
            case Loop(variable, over, accumulator, start, condition, step, result):
                parts = map(self._all, (2, 4, 5, 6, 7), (over, start, condition, step, result))
                return _field(_LOOP, _field(1, variable) + _field(3, accumulator) + b"".join(parts))

    def _entry(self, entry: Entry) -> bytes:
        pair = self._all(3, entry.key) + self._all(4, entry.value)
        return _field(1, next(self._ids)) + pair + _field(5, entry.is_optional)

    def _all(self, number: int, *nodes: Node) -> bytes:
        return b"".join([_field(number, self.node(node)) for node in nodes])


def _fields(data: bytes) -> dict[int, list[bytes]]:
    """Numbers are left empty, since only their presence matters here."""
    fields = defaultdict(list)
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        form = tag & 7
        number, at = (8, at) if form == _DOUBLE else _read_varint(data, at)
        length = 0 if form == _VARINT else number
        fields[tag >> 3].append(data[at : at + length])
        at += length
    return fields


def _text(values: list[bytes]) -> str:
    return b"".join(values).decode()


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] > 127:
        value |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


def _field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | _SIZED) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    return bytes((value,)) if value < 128 else bytes((value & 127 | 128,)) + _varint(value >> 7)
