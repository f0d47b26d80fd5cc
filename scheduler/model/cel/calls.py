"""Which functions a selector may call, what each returns, and how long it can take."""

from collections.abc import Sequence

from scheduler.model.cel import patterns
from scheduler.model.cel.errors import lacking
from scheduler.model.cel.functions import OF_KUBERNETES
from scheduler.model.cel.shapes import SCALAR, TAGGED, TEXT, Shape, either
from scheduler.model.cel.tree import Call, text_of

_LOGIC = "_&&_ _||_ !_ _?_:_ @not_strictly_false"
_OPERATORS = "_==_ _!=_ _<_ _<=_ _>_ _>=_ _+_ _-_ _*_ _/_ _%_ @in _[_] _[?_] _?._"
_GLOBALS = {
    0: "optional.none",
    1: "!_ -_ @not_strictly_false size type dyn bool int uint double string strings.quote optional.of "
    "optional.ofNonZeroValue",
    2: f"_&&_ _||_ matches {_OPERATORS}",
    3: "_?_:_",
}
# The count includes the receiver.
_METHODS = {
    1: "size lowerAscii upperAscii trim join hasValue value",
    2: "contains startsWith endsWith matches charAt indexOf lastIndexOf substring split join format "
    "or orValue",
    3: "indexOf lastIndexOf substring split replace",
    4: "replace",
}
_IN_PYTHON = {(each.name, len(each.parameters), each.is_method) for each in OF_KUBERNETES}
_KNOWN = _IN_PYTHON | {
    (name, count, table is _METHODS)
    for table in (_GLOBALS, _METHODS)
    for count, names in table.items()
    for name in names.split()
}
_READ_NO_CONTENT = {*_LOGIC.split(), "dyn", "or", "orValue", "value", "hasValue", "optional.of"}
_READ_TEXT = {"quantity", "isQuantity", "semver", "isSemver"}
_SEARCHES = {"contains", "indexOf", "lastIndexOf", "split", "replace"}

_MICROSECONDS_PER_GUARD = 5
_MICROSECONDS_IN_PYTHON = 10
_MICROSECONDS_TO_READ_TEXT = 60
MICROSECONDS_PER_BULK = 0.02


def check_known(call: Call) -> None:
    if (call.function, len(call.arguments), call.is_method) in _KNOWN:
        return
    if call.function in ("all", "exists", "exists_one") and len(call.arguments) == 4:
        raise lacking(f"the function {call.function}() with two variables")
    raise lacking(f"the function {call.function[:100]}()")


def guard_microseconds(function: str, given: Sequence[Shape]) -> float:
    handed_to_python = () if function in ("_+_", "size", "type") else given
    return _MICROSECONDS_PER_GUARD + sum(map(Shape.bulk, handed_to_python)) * MICROSECONDS_PER_BULK


def result(function: str, given: Sequence[Shape]) -> Shape:
    first = given[0] if given else SCALAR
    match function:
        case "quantity" | "semver" | "add" | "sub":
            return TAGGED
        case "_?_:_":
            return either(*given[1:])
        case "dyn" | "or":
            return either(*given)
        case "lowerAscii" | "upperAscii" | "trim" | "substring" | "charAt":
            return Shape(first.length)
        case "optional.of" | "optional.ofNonZeroValue":
            return first.wrapped()
        case "value" | "orValue":
            return either(first.wrapped(-1), *given[1:])
        case "_+_":
            return either(*given)._replace(length=first.length + given[1].length, is_tagged=False)
        case "string":
            return Shape(max(first.length, TEXT.length))
        case "strings.quote":
            return Shape(2 * first.length + 2)
        case "split":
            return Shape(first.length + 1, Shape(first.length))
        case "replace":
            return Shape(first.length + (first.length + 1) * given[2].length)
        case "join":
            return Shape(first.bulk() + first.length * either(*given[1:]).length)
        case "format":
            return Shape(first.length + given[1].bulk())
        case "indexOf" | "lastIndexOf" if first.item:
            raise lacking(f"the function {function}() of a list")
    return SCALAR


def microseconds(call: Call, given: Sequence[Shape], returned: Shape) -> float:
    """Without the time that its arguments take."""
    function = call.function
    if function in _READ_NO_CONTENT:
        return 0
    if function == "matches":
        return patterns.microseconds(text_of(call.arguments[1]), given[0].length)
    if function in ("_+_", "size"):
        # Neither looks into a list's elements.
        return 2 * sum(shape.length for shape in given) * MICROSECONDS_PER_BULK
    if function in _READ_TEXT:
        # A literal is read once, and then remembered.
        is_remembered = function in ("quantity", "semver") and text_of(call.arguments[0]) is not None
        return _MICROSECONDS_IN_PYTHON / 2 if is_remembered else _MICROSECONDS_TO_READ_TEXT
    # The pieces of a string are together no longer than it is.
    built = returned._replace(item=SCALAR) if function == "split" else returned
    bulk = built.bulk() + sum(shape.bulk() for shape in given)
    if function in _SEARCHES:
        bulk += given[0].length * given[1].length // 4
    if function == "format":
        return _MICROSECONDS_IN_PYTHON + given[0].length + bulk * MICROSECONDS_PER_BULK
    in_python = (function, len(given), call.is_method) in _IN_PYTHON
    return in_python * _MICROSECONDS_IN_PYTHON + bulk * MICROSECONDS_PER_BULK
