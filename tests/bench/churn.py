"""Ends placed pods and creates their replacements, at a steady rate."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor


def key(obj):
    return obj["metadata"]["namespace"], obj["metadata"]["name"]


class Churn:
    def __init__(self, api, pairs, per_second):
        self._api, self._pairs, self._per_second = api, pairs, per_second
        self._stopped = threading.Event()
        self.ended = set()
        self.created = {}
        """When each new pod's request was sent."""

    def _replace(self, old, new):
        namespace, name = key(old)
        self._api.delete("pods", name, namespace)
        self.ended.add(key(old))
        self.created[key(new)] = time.monotonic()
        self._api.create(new)

    def run(self):
        """Until it is stopped or runs out. A slow reply does not hold up the next pod."""
        began, calls = time.monotonic(), []
        with ThreadPoolExecutor(8) as pool:
            for number, pair in enumerate(self._pairs):
                if self._stopped.wait(began + number / self._per_second - time.monotonic()):
                    break
                calls.append(pool.submit(self._replace, *pair))
        for call in calls:
            call.result()

    def stop(self):
        self._stopped.set()
