"""What can be wrong with a connection's settings. No message may quote a value that could be a secret."""

from collections.abc import Iterator
from contextlib import contextmanager

from scheduler.model.errors import UserError


class Unusable(Exception):
    pass


@contextmanager
def explained(problem: str) -> Iterator[None]:
    try:
        yield
    except (Unusable, OSError, ValueError) as error:
        raise UserError(f"{problem}: {' '.join(str(error).split())}") from error
