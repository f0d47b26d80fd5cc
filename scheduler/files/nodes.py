"""Nodes that are written by hand."""

from decimal import Decimal, InvalidOperation

from scheduler.files.manifests import Manifest, decoded
from scheduler.model.errors import UserError
from scheduler.model.node import HOSTNAME_LABEL, Node

PRICE = "loadline.dev/price"
_PRICES = (Decimal("1e-6"), Decimal("1e12"))


def read_node(manifest: Manifest) -> Node:
    """With the labels that its kubelet would add."""
    node = decoded(manifest.body, Node, manifest)
    node.status.allocatable = node.status.allocatable or node.status.capacity
    if not manifest.stored:
        labels, info = node.metadata.labels, manifest.body.get("status", {}).get("nodeInfo")
        added = {HOSTNAME_LABEL: manifest.name}
        for name, field, usual in (("os", "operatingSystem", "linux"), ("arch", "architecture", "amd64")):
            told = isinstance(info, dict) and info.get(field)
            keys = (f"kubernetes.io/{name}", f"beta.kubernetes.io/{name}")
            added |= dict.fromkeys(keys, labels.get(keys[0]) or labels.get(keys[1]) or str(told or usual))
        node.metadata.labels = added | labels
    return node


def price_of(manifest: Manifest) -> Decimal | None:
    written = manifest.body["metadata"].get("annotations", {}).get(PRICE)
    if written is None:
        return None
    try:
        if _PRICES[0] <= (price := Decimal(written)) <= _PRICES[1]:
            return price
    except InvalidOperation:
        pass
    raise UserError(
        f'{manifest}: the annotation {PRICE} must be a number such as "0.192", from {_PRICES[0]:f} to '
        f"{_PRICES[1]:,f}, and not {written[:40]!r}"
    )
