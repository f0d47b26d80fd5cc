"""The real kube-scheduler, and its decisions as its log tells them."""

import re
import time
from collections import defaultdict
from dataclasses import dataclass, field

_CONFIG = {
    "profiles": [{"schedulerName": "loadline"}],
    "percentageOfNodesToScore": 100,
    "parallelism": 1,
    # With the gates below, each pod is tried once, and nothing happens between two decisions.
    "podInitialBackoffSeconds": 3600,
    "podMaxBackoffSeconds": 3600,
}
_FLAGS = (
    "--feature-gates=SchedulerPopFromBackoffQ=false,SchedulerAsyncPreemption=false",
    "--vmodule=schedule_one=10,default_preemption=5,eventhandlers=4,binder=4,dynamicresources=5",
)
_LINE = re.compile(r'[IWE]\d{4} [^\]]*\] "([^"]*)"(.*)')
_FIELD = re.compile(r' (\w+)=(?:"((?:[^"\\]|\\.)*)"|(\S+))')
_PATIENCE_SECONDS = 60


@dataclass
class Answer:
    """One decision, by either scheduler."""

    node: str = ""
    """Where the pod is placed, or else nominated."""
    scores: dict[str, dict[str, int]] = field(default_factory=lambda: defaultdict(dict))
    """Weighted, by rule and node. Empty when there was only one node to take."""
    message: str = ""
    victims: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """For every node where evicting would make room."""

    @property
    def feasible(self):
        return set() if self.message else set().union(*self.scores.values()) or {self.node}


class Oracle:
    def __init__(self, plane, flags=()):
        self._process = plane.start_kube_scheduler(_CONFIG, flags=(*_FLAGS, *flags))
        self._log = self._process.log_file.open()

    def close(self):
        self._process.kill()
        self._log.close()
        self._process.log_file.unlink()

    def answer(self, key):
        answer = Answer()
        self.read_until("Attempting to schedule pod", key)
        for message, fields in self._entries(f"decide {key}"):
            if message == "Pod is a potential preemption victim on node":
                answer.victims[fields["node"]].add(fields["pod"])
            elif fields.get("pod") != key:
                continue
            elif message == "Plugin scored node for pod":
                answer.scores[fields["plugin"]][fields["node"]] = int(fields["score"])
            # Nothing binds volumes or attaches devices here, so a pod that waits for either stays assumed.
            elif message in ("Successfully bound pod to node", "AssumePodVolumes", "reserved"):
                answer.node = fields["node"]
                break
            elif message.startswith(("Unable to schedule pod", "Error scheduling pod")):
                answer.message = fields["err"].replace('\\"', '"')
                break
        return answer

    def read_until(self, wanted, key):
        for message, fields in self._entries(f"log {wanted!r} for {key}"):
            if message == wanted and fields.get("pod") == key:
                return

    def _entries(self, goal):
        deadline, line = time.monotonic() + _PATIENCE_SECONDS, ""
        while True:
            line += self._log.readline()
            if line.endswith("\n"):
                entry, line = _LINE.match(line), ""
                if entry:
                    yield entry[1], {name: quoted or bare for name, quoted, bare in _FIELD.findall(entry[2])}
            elif time.monotonic() > deadline or self._process.popen.poll() is not None:
                raise self._process.failure(f"did not {goal}")
            else:
                time.sleep(0.002)
