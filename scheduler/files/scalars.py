"""What unquoted text means to kubectl, whose YAML is neither version 1.1 nor 1.2."""

import math
import re

Scalar = str | int | float | bool | None


def _spellings(words: str, value: Scalar) -> dict[str, Scalar]:
    return {spell(word): value for word in words.split() for spell in (str.lower, str.title, str.upper)}


_WORDS = (
    _spellings("y yes on true", True)
    | _spellings("n no off false", False)
    | _spellings("~ null", None)
    | _spellings(".inf +.inf", math.inf)
    | _spellings("-.inf", -math.inf)
    | dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)
    | {"": None}
)
_NUMBER_STARTS = frozenset("+-.0123456789")
_INTEGER = re.compile(r"([-+]?)(?:0[xX]([0-9a-fA-F]+)|0[bB]([01]+)|0[oO]?([0-7]+)|(0|[1-9][0-9]{0,19}))")
_BETWEEN_DIGITS = re.compile(r"(?<=[0-9])_(?=[0-9])")
_BASES = (16, 2, 8, 10)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")


def plain(text: str) -> Scalar:
    """Dates and times stay text, as does a number too large to hold."""
    if text[:1] not in _NUMBER_STARTS or text in _WORDS:
        return _WORDS.get(text, text)
    digits = _BETWEEN_DIGITS.sub("", text) if text[0] == "." else text.replace("_", "")
    if (match := _INTEGER.fullmatch(digits)) and match.lastindex:
        whole = int(match[1] + match[match.lastindex], _BASES[match.lastindex - 2])
        if -(2**63) <= whole < 2**64:
            return whole
    return real if _FLOAT.fullmatch(digits) and math.isfinite(real := float(digits)) else text


def as_key(value: Scalar) -> str:
    """JSON's keys are text, so `on` becomes "true" and `0x10` becomes "16"."""
    return (
        str(value).lower()
        if isinstance(value, bool)
        else f"{value:g}"
        if type(value) is float
        else str(value)
    )
