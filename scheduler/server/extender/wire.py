"""The bodies of kube-scheduler's calls. As in Go, keys are read in any letter case, and null means absent.

Every limit is applied before or while a value is decoded: a small text can stand for a great many objects.

An `outline_` function does the part that grows with the body, and may run on any thread. What it returns
reads the pod, which uses the model's caches and so belongs on the event loop.
"""

import itertools
import threading
from collections.abc import Callable, Hashable, Iterator
from functools import cache
from typing import Any, NamedTuple, TypeVar, cast

import msgspec
from msgspec import Raw, inspect

from scheduler.extender.answers import Filtered
from scheduler.extender.evictions import Eviction
from scheduler.model.defaulting import default_requests
from scheduler.model.pod import Pod
from scheduler.model.quantity import QuantityError
from scheduler.model.record import PodRecord, record_of
from scheduler.model.shape import shape_of
from scheduler.server.calls import BadCall

MAX_BODY_BYTES = 128 << 20
MAX_NODES = 20_000
# The API server takes no larger request.
MAX_POD_BYTES = 3 << 20
_MAX_POD_VALUES = 20_000
_MAX_NAMES_BYTES = 6 << 20
_MAX_KEYS = 1000
_MAX_ENTRIES = 500_000
_NULL = Raw(b"null")
_POD = inspect.type_info(Pod)

T = TypeVar("T")


class OversizedPod(Exception):
    """Is refused on every node. An error would let it past the policy, where the extender is `ignorable`."""


class NodesCall(NamedTuple):
    pod: PodRecord | OversizedPod
    names: list[str]
    whole: list[Raw] | None
    """The nodes as they were sent, if they were sent whole."""


class PreemptCall(NamedTuple):
    pod: PodRecord | OversizedPod
    proposed: dict[str, Eviction]


class BindCall(NamedTuple):
    key: str
    uid: str
    node: str


class _Budget(threading.local):
    """Stops a decoder once it has made too many objects. A thread reads one body at a time."""

    left = 0
    left_in_body = 0

    def spend(self) -> None:
        self.left -= 1
        self.left_in_body -= 1
        if self.left_in_body < 0:
            raise BadCall(f"the body has more than {_MAX_ENTRIES} nodes, victims and keys in all", 413)
        if self.left < 0:
            raise OverflowError


_BUDGET = _Budget()


class _Key(str):
    pass


class _Identity(msgspec.Struct, gc=False):
    name: str | None = None
    uid: str | None = None


class _Item(msgspec.Struct, gc=False):
    """A node or a victim, as kube-scheduler spells it."""

    metadata: _Identity | None = None
    uid: str | None = msgspec.field(default=None, name="UID")

    def __post_init__(self) -> None:
        _BUDGET.spend()


def outline_nodes_call(body: bytes | bytearray) -> Callable[[], NodesCall]:
    call = _envelope(body)
    if "nodenames" in call:
        if len(call["nodenames"]) > _MAX_NAMES_BYTES:
            raise BadCall(f"NodeNames is larger than {_MAX_NAMES_BYTES >> 20} MiB", 413)
        names = _read(call["nodenames"], list[str], "NodeNames")
        if len(names) > MAX_NODES:
            raise BadCall(f"NodeNames has more than {MAX_NODES} entries", 413)
        if names or "nodes" not in call:
            return lambda: NodesCall(_pod(call), names, None)
    if "nodes" not in call:
        raise BadCall("the body has neither NodeNames nor Nodes")
    items = _fields(call["nodes"], "Nodes").get("items", Raw(b"[]"))
    nodes = _read(items, list[_Item], "Nodes.items", MAX_NODES)
    whole = _read(items, list[Raw], "Nodes.items")
    names = [
        (node.metadata and node.metadata.name) or _text(raw, f"Nodes.items[{number}]", "metadata", "name")
        for number, (node, raw) in enumerate(zip(nodes, whole, strict=True))
    ]
    return lambda: NodesCall(_pod(call), names, whole)


def outline_preempt_call(body: bytes | bytearray) -> Callable[[], PreemptCall]:
    call = _envelope(body)
    field = next(
        (each for each in ("NodeNameToMetaVictims", "NodeNameToVictims") if each.lower() in call), ""
    )
    if not field:
        raise BadCall("the body has neither NodeNameToMetaVictims nor NodeNameToVictims")
    uid_path = ("UID",) if "Meta" in field else ("metadata", "uid")
    proposed = {}
    for node, raw in _read(call[field.lower()], dict[_Key, Raw], field, MAX_NODES).items():
        where = f"{field}[{node[:253]}]"
        victims = _fields(raw, where)
        pods = victims.get("pods", Raw(b"[]"))
        items = _read(pods, list[_Item], f"{where}.Pods", _MAX_ENTRIES)
        uids = [
            item.uid
            or (item.metadata and item.metadata.uid)
            or _text(each, f"{where}.Pods[{number}]", *uid_path)
            for number, (item, each) in enumerate(zip(items, _read(pods, list[Raw], where), strict=True))
        ]
        violations = _read(victims.get("numpdbviolations", Raw(b"0")), int, f"{where}.NumPDBViolations")
        proposed[str(node)] = Eviction(uids, violations)
    return lambda: PreemptCall(_pod(call), proposed)


def read_bind_call(body: bytes | bytearray) -> BindCall:
    call = _envelope(body)

    def text(field: str) -> str:
        value = _read(call.get(field.lower(), Raw(b'""')), str, field)
        if not 0 < len(value) <= 253:
            raise BadCall(f"{field} is longer than 253 characters" if value else f"{field} is missing")
        return value

    return BindCall(f"{text('PodNamespace')}/{text('PodName')}", text("PodUID"), text("Node"))


def filter_reply(call: NodesCall, answer: Filtered) -> dict[str, Any]:
    names = whole = None
    if call.whole is None:
        every = len(answer.passed) == len(call.names)
        names = call.names if every else list(map(call.names.__getitem__, answer.passed))
    else:
        whole = {"items": list(map(call.whole.__getitem__, answer.passed))}
    return {
        "Nodes": whole,
        "NodeNames": names,
        "FailedNodes": answer.failed,
        "FailedAndUnresolvableNodes": answer.unresolvable,
        "Error": "",
    }


def prioritize_reply(call: NodesCall, scores: list[int]) -> list[dict[str, Any]]:
    return [{"Host": name, "Score": score} for name, score in zip(call.names, scores, strict=True)]


def preempt_reply(kept: dict[str, Eviction]) -> dict[str, Any]:
    victims = {
        node: {"Pods": [{"UID": uid} for uid in each.uids], "NumPDBViolations": each.budget_violations}
        for node, each in kept.items()
    }
    return {"NodeNameToMetaVictims": victims}


def _key(_: type, text: str) -> _Key:
    _BUDGET.spend()
    return _Key(text)


@cache
def _decoder(kind: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_key)


def _read(raw: bytes | bytearray | Raw, kind: type[T], where: str, most: int = 0) -> T:
    decoder = _decoder(cast(Hashable, kind))
    _BUDGET.left = most
    try:
        value: T = decoder.decode(raw)
    except msgspec.ValidationError as error:
        raise BadCall(f"{where} has the wrong type: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadCall(f"{where} is not valid JSON: {error}") from None
    except RecursionError:
        raise BadCall(f"{where} is nested too deeply") from None
    except OverflowError:
        raise BadCall(f"{where} has more than {most} entries", 413) from None
    return value


def _fields(raw: bytes | bytearray | Raw, where: str) -> dict[str, Raw]:
    fields = _read(raw, dict[_Key, Raw], where, _MAX_KEYS)
    return {key.lower(): value for key, value in fields.items() if value != _NULL}


def _envelope(body: bytes | bytearray) -> dict[str, Raw]:
    _BUDGET.left_in_body = _MAX_ENTRIES
    return _fields(body, "the body")


def _text(raw: Raw, where: str, *path: str) -> str:
    for key in path:
        fields, where = _fields(raw, where), f"{where}.{key}"
        if key.lower() not in fields:
            raise BadCall(f"{where} is missing")
        raw = fields[key.lower()]
    return _read(raw, str, where)


def _pod(call: dict[str, Raw]) -> PodRecord | OversizedPod:
    if "pod" not in call:
        raise BadCall("the body has no Pod")
    if len(call["pod"]) > MAX_POD_BYTES:
        return OversizedPod(f"Loadline reads no pod of more than {MAX_POD_BYTES >> 20} MiB")
    document = _read(call["pod"], dict[str, Any], "Pod")
    try:
        pod = msgspec.convert(_respelt(document, _POD, itertools.count()), Pod)
        # The API server has done this, unless the pod was written by hand.
        pod.spec = default_requests(pod.spec)
        # `record_of` would hide what this raises, since in a watch there is nobody to tell.
        shape_of(pod.spec, pod.metadata.namespace or "default")
        return record_of(pod)
    except OversizedPod as oversized:
        return oversized
    except (msgspec.ValidationError, QuantityError, OverflowError) as error:
        raise BadCall(f"Pod cannot be read: {error}") from None
    except RecursionError:
        raise BadCall("Pod is nested too deeply") from None


def _respelt(value: Any, kind: inspect.Type, counter: Iterator[int]) -> Any:
    """With only the fields of `kind`, spelt its way. The keys of maps, such as labels, stay as they are."""
    if next(counter) > _MAX_POD_VALUES:
        raise OversizedPod(f"Loadline reads no pod with more than {_MAX_POD_VALUES} scheduling values")
    if isinstance(kind, inspect.UnionType):
        kind = kind.types[0]
    if isinstance(kind, inspect.StructType) and isinstance(value, dict):
        given = {key.lower(): each for key, each in value.items() if each is not None}
        return {
            field.encode_name: _respelt(given[key], field.type, counter)
            for field in kind.fields
            if (key := field.encode_name.lower()) in given
        }
    if isinstance(value, list):
        item = kind.item_type if isinstance(kind, inspect.VarTupleType) else kind
        return [_respelt(each, item, counter) for each in value]
    if isinstance(value, dict):
        item = kind.value_type if isinstance(kind, inspect.DictType) else kind
        return {key: _respelt(each, item, counter) for key, each in value.items()}
    if isinstance(kind, inspect.AnyType) and isinstance(value, int) and not -(2**31) <= value < 2**31:
        raise BadCall(f"Pod cannot be read: {value} is out of range for a weight, a skew or a count")
    return value
