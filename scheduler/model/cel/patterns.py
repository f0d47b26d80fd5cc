"""What a regular expression costs. RE2 matches in linear time, but the library compiles it at each call."""

import math
import re

from scheduler.model.cel.errors import too_costly

# What is allowed to a pattern that is known only when it runs.
COMPUTED_PATTERN_STEPS = 400

_TOKEN = re.compile(
    r"""
    \\Q.*?(?:\\E|\Z) | \\[pPx]\{[^}]*\}? | \\[pP]?.     # escapes
    | \[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]?         # a class
    | \{[0-9]+,?[0-9]*\} | \(\?[a-zA-Z-]*\) | .
    """,
    re.DOTALL | re.VERBOSE,
)
_REPEAT = re.compile(r"\{([0-9]+),?([0-9]*)\}")
# A repeat after one of these applies to what came before it.
_NO_ATOM = re.compile(r"[*+?]|\\Q\\E|\(\?[a-zA-Z-]*\)")
_FOLDS_CASE = re.compile(r"\(\?[a-zA-Z]*i")
_UNICODE_CLASS_STEPS = 2000
_WIDE_CLASS_STEPS = 12
_MOST_REPEATS = 1000
_BEYOND_ANY_BUDGET = 10**9


def steps(pattern: str) -> int:
    """About how many instructions it compiles to."""
    folds_case = bool(_FOLDS_CASE.search(pattern))
    groups, last = [0], 0
    for token in _TOKEN.findall(pattern):
        if token == "(":
            groups.append(0)
            last = 1
        elif token == ")" and len(groups) > 1:
            last = groups.pop()
        elif _NO_ATOM.fullmatch(token):
            groups[-1] -= last
            last += 1
        elif repeat := _REPEAT.fullmatch(token):
            groups[-1] -= last
            last = min((last + 1) * _times(repeat), _BEYOND_ANY_BUDGET)
        else:
            last = _steps_of_atom(token, folds_case)
        groups[-1] += last
    return sum(groups)


def microseconds(pattern: str | None, text_length: int) -> float:
    """None stands for a computed pattern."""
    size = COMPUTED_PATTERN_STEPS if pattern is None else steps(pattern)
    skips = size if pattern is None else min(size, 2 * _skippable_parts(pattern))
    # A run of parts that may be left out compiles in quadratic time.
    to_compile = 15 + size * (1 + skips / 800)
    return to_compile + text_length * (0.1 + size / 100) + (pattern is None) * COMPUTED_PATTERN_STEPS


def affordable(pattern: str) -> str:
    if len(pattern) > COMPUTED_PATTERN_STEPS or steps(pattern) > COMPUTED_PATTERN_STEPS:
        raise too_costly("it computes a large regular expression")
    return pattern


def _skippable_parts(pattern: str) -> int:
    repeats = math.prod(map(_times, _REPEAT.finditer(pattern)))
    return sum(map(pattern.count, "?*|,")) * min(repeats, _MOST_REPEATS)


def _times(repeat: re.Match[str]) -> int:
    return min(max(1, *(int(bound[:5] or 1) for bound in repeat.groups())), _MOST_REPEATS)


def _steps_of_atom(token: str, folds_case: bool) -> int:
    unicode_classes = token.lower().count("\\p")
    is_beyond_ascii = not token.isascii() or "\\x" in token
    if folds_case and is_beyond_ascii and token[0] == "[":
        unicode_classes += token.count("-")
    is_wide = is_beyond_ascii or token in (".", r"\D", r"\S", r"\W") or token.startswith("[^")
    return len(token) + _WIDE_CLASS_STEPS * is_wide + _UNICODE_CLASS_STEPS * unicode_classes
