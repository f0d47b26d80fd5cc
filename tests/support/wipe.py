"""Returns a control plane to its state at start-up.

It deletes in etcd itself: that takes milliseconds, covers every kind, and waits for no finalizer or
namespace controller. Watchers see ordinary deletions.
"""

from base64 import b64decode, b64encode

import urllib3

from tests.support.waiting import wait_until

_DEFINITIONS = (b"/registry/apiextensions.k8s.io/", b"/registry/apiregistration.k8s.io/")
_NAMESPACES = b"/registry/namespaces/"
_OPERATIONS_PER_TRANSACTION = 128


def _key(key):
    return {"key": b64encode(key).decode()}


def _under(prefix):
    """etcd's range for a prefix that ends in a slash."""
    return _key(prefix) | {"range_end": b64encode(prefix[:-1] + b"0").decode()}


class Wiper:
    def __init__(self, plane):
        self._plane = plane
        self._etcd = urllib3.connection_from_url(plane.etcd_url, timeout=60)
        wait_until(lambda: plane.api.list("services"), "the kubernetes Service")
        self._original_keys = set(self._read(b"/registry/", keys_only=True))
        self._original_namespaces = self._read(_NAMESPACES)

    def wipe(self, *, keep_crds=False):
        keys = self._read(b"/registry/", keys_only=True).keys() - self._original_keys
        operations = [
            {"request_delete_range": _key(key)}
            for key in sorted(keys)
            if not (keep_crds and key.startswith(_DEFINITIONS))
        ]
        namespaces = self._read(_NAMESPACES)
        operations += [
            {"request_put": _key(key) | {"value": value}}
            for key, value in self._original_namespaces.items()
            if namespaces.get(key) != value
        ]
        for start in range(0, len(operations), _OPERATIONS_PER_TRANSACTION):
            self._call("txn", {"success": operations[start : start + _OPERATIONS_PER_TRANSACTION]})
        wait_until(self._caches_are_empty, "the API server's caches to empty", interval=0.01)

    def _caches_are_empty(self):
        return not any(self._plane.api.list(kind, resourceVersion="0") for kind in ("pods", "nodes"))

    def _read(self, prefix, **options):
        entries = self._call("range", _under(prefix) | options).get("kvs", [])
        return {b64decode(entry["key"]): entry.get("value") for entry in entries}

    def _call(self, method, body):
        response = self._etcd.request("POST", f"/v3/kv/{method}", json=body)
        assert response.status == 200, response.data
        return response.json()
