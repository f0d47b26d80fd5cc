"""Returns a control plane to its state at start-up.

It deletes in etcd itself: that takes milliseconds, covers every kind, and waits for no finalizer or
namespace controller. Watchers see ordinary deletions.
"""

from tests.support.admission import Admission
from tests.support.etcd import Etcd
from tests.support.waiting import wait_until

_DEFINITIONS = (b"/registry/apiextensions.k8s.io/", b"/registry/apiregistration.k8s.io/")
_NAMESPACES = b"/registry/namespaces/"


class Wiper:
    def __init__(self, plane):
        self._api = plane.api
        self._etcd = Etcd(plane)
        self._admission = Admission(plane)
        wait_until(lambda: plane.api.list("services"), "the kubernetes Service")
        self._original_keys = self._keys()
        self._original_namespaces = self._etcd.read(_NAMESPACES)

    def wipe(self, *, keep_crds=False):
        if self._admission.forget(self._restore(keep_crds)):
            self._restore(keep_crds)
        wait_until(self._caches_are_empty, "the API server's caches to empty", interval=0.01)

    def _restore(self, keep_crds):
        """Returns the keys that it wrote."""
        added = sorted(self._keys() - self._original_keys)
        added = [key for key in added if not (keep_crds and key.startswith(_DEFINITIONS))]
        self._etcd.delete(added)
        changed = dict(self._original_namespaces.items() - self._etcd.read(_NAMESPACES).items())
        self._etcd.put(changed)
        return [*added, *changed]

    def _keys(self):
        return set(self._etcd.read(b"/registry/", keys_only=True))

    def _caches_are_empty(self):
        return not any(self._api.list(kind, resourceVersion="0") for kind in ("pods", "nodes"))
