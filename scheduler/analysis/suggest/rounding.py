"""Suggested sizes are rounded to what can be written exactly in the unit that they are shown in."""

from scheduler.model.quantity import EPHEMERAL_STORAGE, MEMORY

_MI, _GI = 2**20, 2**30


def rounded_down(resource: str, value: int) -> int:
    return value - value % _step(resource, value)


def rounded_up(resource: str, value: int) -> int:
    """No less than the value reads, either, once that is rounded to a tenth of a Gi."""
    step = _step(resource, value)
    if value % step and step > _MI:
        value += _GI // 20
    return value + -value % step


def _step(resource: str, value: int) -> int:
    if resource not in (MEMORY, EPHEMERAL_STORAGE):
        return 1
    return _MI if value < _GI else _GI // 8 if value < 4 * _GI else _GI // 4 if value < 1024 * _GI else _GI
