"""A sandbox's etcd, through its JSON gateway."""

import json
from base64 import b64decode, b64encode

import urllib3

_OPERATIONS_PER_TRANSACTION = 128


def _text(data):
    return b64encode(data).decode()


def _under(prefix):
    """etcd's range for a prefix that ends in a slash."""
    return {"key": _text(prefix), "range_end": _text(prefix[:-1] + b"0")}


class Etcd:
    def __init__(self, plane):
        self._pool = urllib3.connection_from_url(plane.etcd_url, timeout=120)

    def revision(self):
        """The number of the latest write. An object's resourceVersion is the number of its own."""
        return int(self._call("range", {"key": _text(b"none")})["header"]["revision"])

    def read(self, prefix, *, keys_only=False):
        entries = self._call("range", _under(prefix) | {"keys_only": keys_only}).get("kvs", [])
        return {b64decode(entry["key"]): b64decode(entry.get("value", "")) for entry in entries}

    def put(self, values):
        self._run([{"request_put": {"key": _text(key), "value": _text(values[key])}} for key in values])

    def delete(self, keys):
        self._run([{"request_delete_range": {"key": _text(key)}} for key in keys])

    def first_write(self, prefix, after):
        """The revision of the first write under `prefix` since revision `after`. There must be one."""
        request = {"create_request": _under(prefix) | {"start_revision": after + 1}}
        with self._pool.request("POST", "/v3/watch", json=request, preload_content=False) as replies:
            results = (json.loads(line)["result"] for line in replies)
            return next(
                int(result["events"][0]["kv"]["mod_revision"]) for result in results if "events" in result
            )

    def _run(self, operations):
        for start in range(0, len(operations), _OPERATIONS_PER_TRANSACTION):
            self._call("txn", {"success": operations[start : start + _OPERATIONS_PER_TRANSACTION]})

    def _call(self, method, body):
        response = self._pool.request("POST", f"/v3/kv/{method}", json=body)
        assert response.status == 200, response.data
        return response.json()
