"""Checks each binding and allocation as it happens, so that one too many shows even if it is soon undone."""

import threading
import time

import urllib3

from tests.faults.checker import CLAIMS, DeviceLedger, Ledger, Reader, is_waiting, name_of, takes_room

# Two bindings further apart than this were no race.
_RACE_SECONDS = 15


class _Follower:
    """Follows one kind of object on a thread, and passes each to `_see`."""

    def __init__(self, reader, path):
        self._reader, self._path = reader, path
        self._lock = threading.Lock()
        self._stopped = False
        self.wrong = []
        self.racers = {}
        """For each of `wrong`, the UIDs of the objects that may have raced for that account."""
        self._version = self._list()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def unexcused(self, unguarded=frozenset()):
        """`unguarded` has the UIDs of the objects that were written while the guard could not be reached."""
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
                for event in self._reader.changes(self._path, self._version):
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
        listed = self._reader.get(self._path)
        with self._lock:
            self._forget()
            for each in listed["items"]:
                self._see(each, deleted=False)
        return listed["metadata"]["resourceVersion"]


class DeviceWitness(_Follower):
    """Follows the claims. The slices must stay as they are at the start."""

    def __init__(self, plane):
        reader = Reader(plane)
        self._ledger = DeviceLedger(reader)
        self.allocations = self.by_kube_scheduler_alone = 0
        super().__init__(reader, CLAIMS)

    def _forget(self):
        self._ledger.used.clear()
        self._ledger.claims.clear()

    def _see(self, claim, *, deleted):
        ledger = self._ledger
        accounts = ledger.put(claim, deleted=deleted)
        self.allocations += bool(accounts)
        for account in accounts:
            for problem in ledger.overdrawn([account]):
                if ledger.is_kube_schedulers_own(account):
                    self.by_kube_scheduler_alone += 1
                else:
                    holders = ledger.holders(account)
                    self.wrong.append(f"with {' and '.join(map(name_of, holders))}, {problem}")
                    self.racers[self.wrong[-1]] = {each["metadata"]["uid"] for each in holders}


class Witness(_Follower):
    """Follows the pods. Nodes and policy must keep the sizes that they have at the start."""

    def __init__(self, plane):
        reader = Reader(plane)
        self._ledger = Ledger(reader)
        self._charges = {}
        self._placed = {}
        self._waiting = set()
        self._placed_at = {}
        self.bindings = 0
        super().__init__(reader, "/api/v1/pods")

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

    def _forget(self):
        for each in (self._ledger.used, self._charges, self._placed, self._placed_at, self._waiting):
            each.clear()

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
