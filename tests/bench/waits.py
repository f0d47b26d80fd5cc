"""When new pods are bound, by a watch that costs the API server the same beside every contender."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from scheduler.sandbox.api import changes
from tests.bench.churn import key
from tests.support import objects

# Neither contender asks for this form, so neither shares its cost.
_METADATA_EVENTS = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_TIMEOUT = 300


@contextmanager
def binding_times(api, process, pods):
    """Gives a dict by namespace and name. The block ends once it has all these pods, none yet bound."""
    bound, pods = {}, set(pods)

    def note_bindings(watch):
        for change in changes(watch):
            assert change["type"] != "ERROR", change
            if change["type"] == "ADDED" and key(change["object"]) in pods:
                bound[key(change["object"])] = time.monotonic()
            if len(bound) == len(pods):
                return

    # An empty list, for the version that the server's cache is at.
    now = api.request("GET", api.path("pods"), fieldSelector="spec.nodeName=none", resourceVersion="0")
    query = {"fieldSelector": "spec.nodeName!=", "resourceVersion": now["metadata"]["resourceVersion"]}
    with api.watch("pods", accept=_METADATA_EVENTS, **query) as watch, ThreadPoolExecutor(1) as pool:
        watching = pool.submit(note_bindings, watch)
        try:
            yield bound
            process.wait_for(watching.done, "bind the new pods", _TIMEOUT)
        finally:
            if not watching.done():
                watch.shutdown()
        watching.result()


def bind_a_first_pod(api, process):
    """After that the contender has started up."""
    first = objects.pod("first", memory="1Mi")
    with binding_times(api, process, [key(first)]):
        api.create(first)
