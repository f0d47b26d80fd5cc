"""Writes objects straight into etcd, since creating 100,000 through the API takes many minutes.

The API server reads JSON from etcd, but far slower than its own protobuf, which would slow every start and
every list. So each kind is listed once in protobuf, and written back in that form.
"""

from collections import defaultdict

import msgspec

from tests.support.etcd import Etcd

_PROTOBUF = "application/vnd.kubernetes.protobuf"
_MAGIC = b"k8s\0"
_PAGE = 5000
_FOLDERS = {"nodes": "minions", "services": "services/specs"}


def _varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _fields(message):
    """A protobuf message's strings and inner messages by field number. Its only other fields are varints."""
    fields, at = defaultdict(list), 0
    while at < len(message):
        tag, at = _varint(message, at)
        size, at = _varint(message, at)
        if tag & 7 == 2:
            fields[tag >> 3].append(message[at : at + size])
            at += size
    return fields


def _field(number, data):
    head, size = [number << 3 | 2], len(data)
    while size > 0x7F:
        head.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*head, size]) + data


def _key(folder, namespace, name):
    return b"/".join(filter(None, [b"/registry", folder, namespace, name]))


def _rewrite(api, etcd, path, folder, api_version, kind):
    header = _MAGIC + _field(1, _field(1, api_version.encode()) + _field(2, kind.encode()))
    query = {"limit": _PAGE}
    while True:
        envelope = _fields(api.send("GET", path, accept=_PROTOBUF, **query).data[len(_MAGIC) :])
        page, values = _fields(envelope[2][0]), {}
        for item in page[2]:
            metadata = _fields(_fields(item)[1][0])
            values[_key(folder, metadata[3][0], metadata[1][0])] = header + _field(2, item)
        etcd.put(values)
        if not (token := _fields(page[1][0])[3][0]):
            return
        query["continue"] = token.decode()


def store(plane, objects):
    """Nothing is validated or admitted, so each object must be complete. Run the server with no cache."""
    etcd, kinds = Etcd(plane), defaultdict(list)
    for obj in objects:
        kinds[obj["apiVersion"], obj["kind"]].append(obj)
    for (api_version, kind), group in kinds.items():
        path = plane.api.path(kind, namespace=None)
        plural = path.rpartition("/")[2]
        folder = _FOLDERS.get(plural, plural).encode()
        values = {}
        for obj in group:
            namespace, name = obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
            values[_key(folder, namespace.encode(), name.encode())] = msgspec.json.encode(obj)
        etcd.put(values)
        _rewrite(plane.api, etcd, path, folder, api_version, kind)
