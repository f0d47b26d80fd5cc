"""Node names cut down to the part that tells them apart."""

import re
from itertools import takewhile

_FITS_A_LINE = 16
_FITS_A_TILE = 30
_ROUNDS = 3
_PART = re.compile(r"[^.-]+[.-]?")


def short_names(names: list[str]) -> list[str]:
    long = [name for name in names if len(name) > _FITS_A_LINE]
    hosts = [name.partition(".")[0] for name in long]
    # A domain says less than the host, unless hosts repeat.
    parts = dict(zip(long, map(_PART.findall, hosts if len(set(hosts)) == len(long) else long), strict=True))
    short = {name: "".join(each[:1]) for name, each in parts.items()}
    # Names that begin alike lose what they share, and so again do any that still read alike.
    groups = _alike(short)
    for _ in range(_ROUNDS):
        for group in groups:
            common = _common([parts[name] for name in group])
            short |= {
                name: _cut("".join(parts[name][:common]), "".join(parts[name][common:])) for name in group
            }
        groups = [each for each in _alike(short) if each[1:]]
    return [short.get(name, name) for name in names]


def _alike(texts: dict[str, str]) -> list[list[str]]:
    groups: dict[str, list[str]] = {}
    for name, text in texts.items():
        groups.setdefault(text, []).append(name)
    return list(groups.values())


def _common(parts: list[list[str]]) -> int:
    """How many leading parts they share. The last part always stays."""
    columns = zip(*(each[:-1] for each in parts), strict=False) if parts[1:] else ()
    return len(list(takewhile(lambda column: len(set(column)) == 1, columns)))


def _cut(shared: str, own: str) -> str:
    if len(shared + own) <= _FITS_A_LINE:
        return shared + own
    if len(own) < _FITS_A_TILE:
        return f"…{own}" if shared else own
    # A pool's name comes early, and a random suffix last.
    return f"{'…' if shared else ''}{own[:13]}…{own[-14:]}"
