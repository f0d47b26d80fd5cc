"""One walk over a selector: it adds the guards, notes the names that are read, and bounds the time."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.model.cel import calls, guards
from scheduler.model.cel.errors import SelectorError, lacking, too_costly
from scheduler.model.cel.shapes import DOMAIN, DOMAINS, SCALAR, TEXT, Shape, bounded, either
from scheduler.model.cel.tree import Bind, Call, Constant, ListOf, Loop, MapOf, Name, Node, Select, text_of
from scheduler.model.cel.wire import string

MAX_MICROSECONDS = 20_000

# The library's own limit, which it would enforce only when a device is large enough.
_MAX_TURNS = 10_000
_MICROSECONDS_PER_NODE = 0.25
_TYPES = ("bool", "int", "uint", "double", "string", "bytes", "list", "map", "null_type", "type")
_NAMESPACES = ("optional", "strings", "sets")
_FIELDS = {"driver": TEXT, "attributes": DOMAINS, "capacity": DOMAINS, "allowMultipleAllocations": SCALAR}
_LOOKUPS = ("_[_]", "_[?_]", "_?._")


class Term(NamedTuple):
    node: Node
    shape: Shape = SCALAR
    # The keys that lead here from `device`, while this is still a map: none, a section, or also a domain.
    path: tuple[str, ...] | None = None


Scope = Mapping[str, Term]


class Translation:
    def __init__(self, root: Node) -> None:
        self.names: set[str] = set()
        self.whole_domains: set[str] = set()
        self.sees_everything = False
        self.microseconds = 0.0
        self._turns = 0
        # How often the node at hand can run.
        self._repeats = 1
        scope = {name: Term(Name(name)) for name in _TYPES} | {"device": Term(Name("device"), path=())}
        self.tree = self._value(root, scope).node

    def _value(self, node: Node, scope: Scope, *, only_inspected: bool = False) -> Term:
        return self._used_whole(self._term(node, scope), only_inspected)

    def _used_whole(self, term: Term, only_inspected: bool) -> Term:
        """From here on, what is read of it is no longer followed."""
        if term.path is None:
            return term
        # A lookup further on would miss the empty map that stands for an unknown domain.
        if not term.path or (len(term.path) == 1 and not only_inspected):
            raise lacking(f"{'.'.join(('device', *term.path))} as a value to pass around")
        self.sees_everything = True
        return term._replace(path=None)

    def _term(self, node: Node, scope: Scope) -> Term:
        self._spend(_MICROSECONDS_PER_NODE)
        match node:
            case Constant(_, text):
                return Term(node, Shape(len((text or "").encode())))
            case Name(name):
                if name not in scope:
                    raise SelectorError(f"CEL compile error: undeclared reference to {name[:100]!r}")
                return scope[name]
            case Select(operand, field, tests_presence):
                return self._lookup("has" if tests_presence else ".", operand, string(field), scope)
            case Call(function, (operand, key), False) if function in _LOOKUPS:
                return self._lookup(function, operand, key, scope)
            case Call():
                return self._call(node, scope)
            case ListOf(items, _):
                terms = [self._value(item, scope) for item in items]
                shape = Shape(len(items), either(*(term.shape for term in terms)))
                return Term(node._replace(items=tuple(term.node for term in terms)), bounded(shape))
            case MapOf():
                return self._map(node, scope)
            case Bind(name, value, body):
                bound = self._term(value, scope)
                inner = self._term(body, {**scope, name: bound._replace(node=_variable(name))})
                return inner._replace(node=Bind(_variable(name).name, bound.node, inner.node))
            case Loop():
                return self._loop(node, scope)

    def _lookup(self, how: str, operand: Node, key: Node, scope: Scope) -> Term:
        owner, index, text = self._term(operand, scope), self._value(key, scope), text_of(key)
        self._spend(index.shape.length * calls.MICROSECONDS_PER_BULK)
        is_optional = how in ("_[?_]", "_?._")
        if owner.path is not None and len(owner.path) == 1:
            return self._domain(how, owner, index.node)
        node: Node = Call(how, (owner.node, index.node))
        if how in (".", "has"):
            node = Select(owner.node, text or "", how == "has")
        if owner.path == ():
            shape = _FIELDS.get(text or "")
            if shape is None or (is_optional and shape is DOMAINS):
                raise lacking("this way to read a field of device")
            if shape is DOMAINS and how != "has":
                return Term(node, shape, (text or "",))
        else:
            shape = owner.shape.member()
            self._note_name(owner, text)
        return Term(node, SCALAR if how == "has" else shape.wrapped(is_optional))

    def _domain(self, how: str, section: Term, key: Node) -> Term:
        """Every domain is there to a lookup, though not to `in` or to a loop."""
        assert section.path
        domain = text_of(key)
        found = guards.expand(guards.DOMAIN_OR_EMPTY, (section.node, key))
        if how in (".", "_[_]") and domain is not None:
            return Term(found, DOMAIN, (*section.path, domain))
        self.sees_everything = True
        if how in (".", "_[_]"):
            return Term(found, DOMAIN)
        optional = Call("optional.of", (found,))
        return Term(Call("hasValue", (optional,), True)) if how == "has" else Term(optional, DOMAIN.wrapped())

    def _note_name(self, owner: Term, name: str | None) -> None:
        if owner.path and name is not None:
            self.names.add(f"{owner.path[1]}/{name}")
        else:
            self._used_whole(owner, only_inspected=True)

    def _call(self, call: Call, scope: Scope) -> Term:
        match call:
            case Call(function, (Name(space), *rest), True) if space in _NAMESPACES and space not in scope:
                call = Call(f"{space}.{function}", tuple(rest))
        if call.function in guards.SETS and len(call.arguments) == 2:
            return self._term(guards.expand(guards.SETS[call.function], call.arguments), scope)
        calls.check_known(call)
        terms = self._arguments(call, scope)
        given = [term.shape for term in terms]
        shape = bounded(calls.result(call.function, given))
        self._spend(calls.microseconds(call, given, shape))
        arguments = tuple(term.node for term in terms)
        guard = guards.guard_for(call, given)
        if guard is None:
            return Term(call._replace(arguments=arguments), shape)
        self._spend(calls.guard_microseconds(call.function, given))
        return Term(guards.expand(guard, arguments), shape)

    def _arguments(self, call: Call, scope: Scope) -> list[Term]:
        if call.function != "@in":
            only_inspected = call.function in ("size", "_==_", "_!=_")
            return [self._value(each, scope, only_inspected=only_inspected) for each in call.arguments]
        key, owner = self._value(call.arguments[0], scope), self._term(call.arguments[1], scope)
        text = text_of(key.node)
        if owner.path and len(owner.path) == 1 and text is not None:
            self.whole_domains.add(text)
        else:
            self._note_name(owner, text)
        # A key is found without reading the map.
        return [key, Term(owner.node) if owner.path and not key.shape.is_tagged else owner]

    def _map(self, node: MapOf, scope: Scope) -> Term:
        keys = [self._value(entry.key, scope) for entry in node.entries]
        values = [self._value(entry.value, scope) for entry in node.entries]
        entries = tuple(
            entry._replace(key=key.node, value=value.node)
            for entry, key, value in zip(node.entries, keys, values, strict=True)
        )
        self._spend(sum(1 + key.shape.length * calls.MICROSECONDS_PER_BULK for key in keys))
        item, key = (either(*(term.shape for term in terms)) for terms in (values, keys))
        return Term(MapOf(entries), bounded(Shape(len(entries), item, key)))

    def _loop(self, loop: Loop, scope: Scope) -> Term:
        over, start = self._value(loop.over, scope, only_inspected=True), self._value(loop.start, scope)
        turns, outer_repeats = over.shape.length, self._repeats
        self._repeats *= max(turns, 1)
        self._turns += self._repeats
        if self._turns >= _MAX_TURNS:
            raise too_costly(f"its loops could turn {_MAX_TURNS} times or more")
        # Only `map` and `filter` build a list, and they add one element a turn at most.
        so_far = start.shape._replace(length=turns) if start.shape.item else start.shape
        variable, accumulator = _variable(loop.variable), Name(loop.accumulator)
        after = {**scope, loop.accumulator: Term(accumulator, so_far)}
        inside = {**after, loop.variable: Term(variable, over.shape.loop_variable())}
        condition, step = self._value(loop.condition, inside), self._value(loop.step, inside)
        self._repeats = outer_repeats
        result = self._value(loop.result, after)
        shape = Shape(turns, step.shape.item) if start.shape.item else SCALAR
        nodes = (start.node, condition.node, step.node, result.node)
        return Term(Loop(variable.name, over.node, loop.accumulator, *nodes), bounded(shape))

    def _spend(self, microseconds: float) -> None:
        self.microseconds += microseconds * self._repeats
        if self.microseconds > MAX_MICROSECONDS:
            raise too_costly(f"one device could take more than {MAX_MICROSECONDS // 1000} ms")


def _variable(name: str) -> Name:
    """Renamed, so that the library cannot take a variable for a type or a namespace."""
    return Name(f"${name}")
