"""Stand-ins for the calls that the library would answer otherwise than Kubernetes.

Most keep a quantity or a version from being taken for the bytes that carry it. Each is CEL, in which
`a`, `b` and `c` are the call's arguments.
"""

from collections.abc import Sequence
from functools import cache

from scheduler.model.cel import library
from scheduler.model.cel.shapes import Shape
from scheduler.model.cel.tree import Bind, Call, Constant, Loop, Name, Node, text_of

DOMAIN_OR_EMPTY = "a[?b].orValue({})"
SETS = {
    "sets.contains": "b.all(x, x in a)",
    "sets.intersects": "a.exists(x, x in b)",
    "sets.equivalent": "b.all(x, x in a) && a.all(x, x in b)",
}

_OF_TAGGED = {"_==_": "tagged_equal(a, b)", "_!=_": "!tagged_same(a, b)", "@in": "tagged_among(a, b)"}
_OF_STRINGS = {
    ("format", 2): "plain_format(a, b)",
    ("substring", 3): "plain_substring(a, b, c)",
    ("indexOf", 3): "index_from(a, b, c, false)",
    ("lastIndexOf", 3): "index_from(a, b, c, true)",
    ("split", 2): "a == '' && b == '' ? [] : a.split(b)",
    ("split", 3): "a == '' && b == '' ? [] : a.split(b, c)",
}
# No selector can spell these, so none can shadow them.
_HIDDEN = {"a": "@a", "b": "@b", "c": "@c"}
_OF_BYTES = ("_<_", "_<=_", "_>_", "_>=_", "_+_", "size")


def guard_for(call: Call, given: Sequence[Shape]) -> str | None:
    function = call.function
    if function in _OF_TAGGED and (given[0].is_tagged or given[0].hides_tagged()):
        plain = f"a {function.strip('_@')} b"
        if given[0].hides_tagged():
            content = "type(a) == type({}.?x) ? a.orValue(0) : a"
            plain = f"holds_no_tagged({content}) ? {plain} : false"
        return f"is_tagged(a) ? {_OF_TAGGED[function]} : {plain}"
    if function in _OF_BYTES and all(shape.is_tagged for shape in given):
        plain = "size(a)" if function == "size" else f"a {function.strip('_')} b"
        return f"is_tagged(a) ? no_overload() : {plain}"
    if function == "type" and given[0].is_tagged:
        return "is_tagged(a) ? lacks('type() of a quantity or version') : type(a)"
    if function == "string":
        plain = "type(a) == type(0.5) ? lacks('string() of a double') : string(a)"
        return f"is_tagged(a) ? no_overload() : {plain}"
    if function in ("int", "uint", "double"):
        return f"{function}(type(a) == type('') ? numeral(a) : a)"
    if function == "matches" and text_of(call.arguments[1]) is None:
        return "a.matches(affordable(b))"
    return _OF_STRINGS.get((function, len(given)))


def expand(guard: str, arguments: Sequence[Node]) -> Node:
    """The guard around these arguments, each of which is still evaluated once."""
    given = dict(zip(_HIDDEN, arguments, strict=False))
    if guard == DOMAIN_OR_EMPTY:
        return _substitute(_parsed(guard), given)
    bound = {name: node for name, node in given.items() if not isinstance(node, Constant)}
    tree = _substitute(_parsed(guard), given | {name: Name(_HIDDEN[name]) for name in bound})
    for name, node in reversed(bound.items()):
        tree = Bind(_HIDDEN[name], node, tree)
    return tree


@cache
def _parsed(guard: str) -> Node:
    return library.parse(guard)


_BYTES_TYPE = Call("type", (Constant(b"\x3a\x00"),))


def _substitute(node: Node, given: dict[str, Node]) -> Node:
    match node:
        case Name(name):
            return given.get(name, node)
        case Call("is_tagged", (value,), _):
            # The name `bytes` will not do, since a selector may bind it.
            return Call("_==_", (Call("type", (_substitute(value, given),)), _BYTES_TYPE))
        case Call(function, arguments, is_method):
            return Call(function, tuple(_substitute(each, given) for each in arguments), is_method)
        case Loop():
            return node._replace(over=_substitute(node.over, given), step=_substitute(node.step, given))
    return node
