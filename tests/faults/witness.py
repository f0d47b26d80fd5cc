"""Checks each binding as it happens, so that an overcommit shows even if a deletion soon hides it."""

import threading
import time

import urllib3

from tests.faults.checker import Ledger, Reader, is_waiting, name_of, takes_room

# Two bindings further apart than this were no race.
_RACE_SECONDS = 15


class Witness:
    """Follows the pods on a thread. Nodes and policy must keep the sizes that they have at the start."""

    def __init__(self, plane):
        self._reader = Reader(plane)
        self._ledger = Ledger(self._reader)
        self._lock = threading.Lock()
        self._charges = {}
        self._placed = {}
        self._waiting = set()
        self._stopped = False
        self._placed_at = {}
        self.wrong = []
        self.racers = {}
        """For each of `wrong`, the UIDs of the pods that were lately charged to that account."""
        self.bindings = 0
        self._version = self._list()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def placed(self):
        """Each pod's UID, by "namespace/name"."""
        with self._lock:
            return dict(self._placed)

    def placed_on(self, node):
        with self._lock:
            return {name for name, charges in self._charges.items() if (f"node {node}", "pods") in charges}

    def waiting(self):
        with self._lock:
            return sorted(self._waiting)

    def unexcused(self, unguarded=frozenset()):
        """`unguarded` has the UIDs of the pods that were bound while the guard could not be reached."""
        with self._lock:
            return [each for each in self.wrong if not self.racers[each] & unguarded]

    def assert_nothing_wrong(self, unguarded=frozenset()):
        assert not (wrong := self.unexcused(unguarded)), wrong[:10]
        assert self._thread.is_alive(), "the witness died"

    def close(self):
        self._stopped = True

    def _follow(self):
        while not self._stopped:
            try:
                self._version = self._version or self._list()
                for event in self._reader.changes("/api/v1/pods", self._version):
                    if self._stopped:
                        return
                    if event.get("type") not in ("ADDED", "MODIFIED", "DELETED"):
                        self._version = None
                        break
                    with self._lock:
                        self._see(event["object"], deleted=event["type"] == "DELETED")
                    self._version = event["object"]["metadata"]["resourceVersion"]
            except (urllib3.exceptions.HTTPError, AssertionError, ValueError):
                # The API server is away, or is starting.
                self._version = None
                time.sleep(0.2)

    def _list(self):
        pods = self._reader.get("/api/v1/pods")
        with self._lock:
            self._ledger.used.clear()
            self._charges.clear()
            self._placed.clear()
            self._placed_at.clear()
            self._waiting.clear()
            for pod in pods["items"]:
                self._see(pod, deleted=False)
        return pods["metadata"]["resourceVersion"]

    def _see(self, pod, *, deleted):
        name, ledger = name_of(pod), self._ledger
        ledger.used.subtract(former := self._charges.pop(name, {}))
        self._placed.pop(name, None)
        uid = pod["metadata"]["uid"]
        placed_at = self._placed_at.pop(uid, None)
        if not deleted and takes_room(pod):
            self._placed[name], self._placed_at[uid] = uid, placed_at or time.monotonic()
            self.bindings += name in self._waiting
            charges = self._charges[name] = ledger.charges(pod, pod["spec"]["nodeName"])
            ledger.used.update(charges)
            for account in charges if charges != former else ():
                for problem in ledger.overdrawn([account]):
                    self.wrong.append(f"with {name}, {problem}")
                    self.racers[self.wrong[-1]] = self._lately_charged(account)
        if not deleted and is_waiting(pod):
            self._waiting.add(name)
        else:
            self._waiting.discard(name)

    def _lately_charged(self, account):
        uids = (self._placed[name] for name, charges in self._charges.items() if account in charges)
        return {uid for uid in uids if time.monotonic() - self._placed_at[uid] < _RACE_SECONDS}
