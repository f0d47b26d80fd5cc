"""Amounts as a person reads them, for the detail of a refusal."""

from scheduler.model.quantity import CPU, PODS, is_bytes, to_quantity

_BINARY_UNITS = (("Ei", 60), ("Pi", 50), ("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10))


def figure(resource: str, amount: int) -> str:
    if resource == CPU:
        return f"{amount // 1000}.{amount % 1000:03}".rstrip("0").rstrip(".")
    exact = to_quantity(resource, amount)
    if is_bytes(resource) and len(exact) > 7:
        suffix, power = next(unit for unit in _BINARY_UNITS if amount >> unit[1])
        return f"{amount / 2**power:.2f}{suffix}"
    return exact


def noun(resource: str) -> str:
    return {CPU: "CPU", PODS: "pod slot"}.get(resource, resource)


def shortage(resource: str, need: int, free: int) -> str:
    return f"needs {figure(resource, need)} {noun(resource)}, {figure(resource, max(int(free), 0))} free"
