"""The one place that touches cel-expr-python, which is loaded on first use."""

import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from scheduler.model.cel import wire
from scheduler.model.cel.errors import SelectorError, too_costly, too_deep
from scheduler.model.cel.functions import OF_GUARDS, OF_KUBERNETES
from scheduler.model.cel.tree import Node

if TYPE_CHECKING:
    from cel_expr_python import cel

Program = Callable[[dict[str, object]], bool]

_LONGEST_CAUSE = 300
# The parser copies the receiver of each, so a chain of them doubles at every link.
_COPYING_MACRO = re.compile("opt(?:Flat)?Map")
_MOST_COPIED_BYTES = 50_000
_STATUS = re.compile(r"^(?:[A-Z_]+: )*(?:SelectorError: )?(?:<input>:)?| \[[A-Z_]+\]$")
_KUBERNETES_WORDS = (
    (re.compile(r'Key not found in map : "?(.*?)"?'), r"no such key: \1"),
    (re.compile("No matching overloads found.*"), "no such overload"),
    (re.compile("Unimplemented type.*"), "an optional is used where a plain value is needed"),
    (re.compile("divide by zero"), "division by zero"),
)


def parse(expression: str) -> Node:
    if len(expression) << len(_COPYING_MACRO.findall(expression)) > _MOST_COPIED_BYTES:
        raise too_costly("it uses optMap or optFlatMap too often")
    try:
        # The API server has checked the types, and by laxer rules than this library's.
        return wire.decode(_environment().compile(expression, disable_check=True).serialize())
    except RecursionError:
        raise too_deep() from None
    except RuntimeError as error:
        if "recursion" in str(error):
            raise too_deep() from None
        raise SelectorError(f"CEL compile error: {_cause(error)}") from None


def load(tree: Node) -> Program:
    try:
        expression = _environment().deserialize(wire.encode(tree))
    except RuntimeError:
        raise too_deep() from None
    from cel_expr_python.cel import Type

    def run(device: dict[str, object]) -> bool:
        try:
            result = expression.eval(data={"device": device})
            kind = result.type()
            value = result.value() if kind in (Type.BOOL, Type.ERROR) else None
        except RuntimeError as error:
            raise SelectorError(f"CEL runtime error: {_cause(error)}") from None
        if kind == Type.BOOL:
            return bool(value)
        if kind == Type.ERROR:
            raise SelectorError(f"CEL runtime error: {_cause(value)}")
        raise SelectorError("CEL result could not be converted to bool")

    return run


def _cause(error: object) -> str:
    cause = _STATUS.sub("", str(error).partition("\n")[0][:_LONGEST_CAUSE])
    for theirs, wanted in _KUBERNETES_WORDS:
        if match := theirs.fullmatch(cause):
            return match.expand(wanted)
    return cause


@cache
def _environment() -> "cel.Env":
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    types = {
        bool: cel.Type.BOOL,
        int: cel.Type.INT,
        str: cel.Type.STRING,
        bytes: cel.Type.BYTES,
        list: cel.Type.LIST,
        object: cel.Type.DYN,
    }
    overloads: dict[str, list[cel.Overload]] = {}
    for number, (name, parameters, run, is_method) in enumerate(OF_KUBERNETES + OF_GUARDS):
        taken = [types[parameter] for parameter in parameters]
        overload = cel.Overload(f"{name}_{number}", cel.Type.DYN, taken, is_method, _given_bytes(run))
        overloads.setdefault(name, []).append(overload)
    ours = cel.CelExtension("loadline", [cel.FunctionDecl(*each) for each in overloads.items()])
    extensions = [ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings(), ours]
    return cel.NewEnv(variables={"device": cel.Type.DYN}, extensions=extensions)


def _given_bytes(run: Callable[..., object]) -> Callable[..., object]:
    """The library hands over a bytearray, which no cache can take as a key."""
    return lambda *arguments: run(*map(_frozen, arguments))


def _frozen(value: object) -> object:
    if isinstance(value, bytearray):
        return bytes(value)
    if isinstance(value, list):
        return [_frozen(item) for item in value]
    if isinstance(value, dict):
        return {key: _frozen(item) for key, item in value.items()}
    return value
