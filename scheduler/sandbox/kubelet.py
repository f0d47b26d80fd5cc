"""Stands in for every node's kubelet: starts bound pods and finishes graceful deletions."""

import threading
from contextlib import suppress
from typing import Self

import urllib3

from scheduler.model.meta import Body
from scheduler.sandbox.api import Api, ApiError, Unreachable, changes

_RUNNING_CONDITIONS = [
    {"type": name, "status": "True"} for name in ("Initialized", "ContainersReady", "Ready")
]


class Kubelet:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._stopping = threading.Event()
        self._watch: urllib3.BaseHTTPResponse | None = None
        self._thread = threading.Thread(target=self._run, name="kubelet", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        while self._thread.is_alive():
            if self._watch:
                # The watch may have ended by itself.
                with suppress(ValueError, RuntimeError, OSError):
                    self._watch.shutdown()
            self._thread.join(0.05)

    def _run(self) -> None:
        while not self._stopping.is_set():
            # A new watch replays every pod, which also retries whatever failed.
            with suppress(ApiError, Unreachable):
                self._watch = self._api.watch("pods", fieldSelector="spec.nodeName!=")
                with self._watch:
                    for change in changes(self._watch):
                        if self._stopping.is_set():
                            return
                        if change["type"] in ("ADDED", "MODIFIED"):
                            self._tend(change["object"])
            self._stopping.wait(0.2)

    def _tend(self, pod: Body) -> None:
        metadata = pod["metadata"]
        name, namespace, same_pod = metadata["name"], metadata["namespace"], {"uid": metadata["uid"]}
        try:
            if metadata.get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": same_pod}
                self._api.send("DELETE", self._api.path("pods", name, namespace), options)
            elif pod["status"]["phase"] == "Pending":
                running = {
                    "metadata": {"resourceVersion": metadata["resourceVersion"]},
                    "status": {
                        "phase": "Running",
                        "startTime": metadata["creationTimestamp"],
                        "conditions": _RUNNING_CONDITIONS,
                    },
                }
                self._api.patch("pods", f"{name}/status", running, namespace, strategy="strategic-merge")
        except ApiError as error:
            # The pod has gone or changed, and the watch is about to say so.
            if error.status not in (404, 409):
                raise
