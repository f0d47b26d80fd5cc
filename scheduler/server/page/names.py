"""Node names cut down to the part that tells them apart."""

import re
from itertools import takewhile

_FITS_A_LINE = 16
_FITS_A_TILE = 30
_PART = re.compile(r"[^.-]+[.-]?")


def short_names(names: list[str]) -> list[str]:
    long = [name for name in names if len(name) > _FITS_A_LINE]
    hosts = [name.partition(".")[0] for name in long]
    # A domain says less than the host, unless hosts repeat.
    parts = [_PART.findall(each) for each in (hosts if len(set(hosts)) == len(long) else long)]
    # The last part always stays.
    columns = zip(*(each[:-1] for each in parts), strict=False) if parts[1:] else ()
    common = len(list(takewhile(lambda column: len(set(column)) == 1, columns)))
    short = {
        name: _cut("".join(each[:common]), "".join(each[common:]))
        for name, each in zip(long, parts, strict=True)
    }
    return [short.get(name, name) for name in names]


def _cut(shared: str, own: str) -> str:
    if len(shared + own) <= _FITS_A_LINE:
        return shared + own
    if len(own) < _FITS_A_TILE:
        return f"…{own}" if shared else own
    # A pool's name comes early, and a random suffix last.
    return f"{'…' if shared else ''}{own[:13]}…{own[-14:]}"
