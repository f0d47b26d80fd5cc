"""kube-scheduler as Loadline's rival, and the API server's own record of what the guard did not judge."""

import json

from tests.faults.scenery import LICENCE

ENFORCED_NAMESPACE = "strict"
_UNGUARDED = ("failed-open.validating.webhook.admission.k8s.io/", "guard.loadline.dev/unguarded")


def as_rivals(pod, number):
    """Half are held to the policy by their namespace. The others keep to nodes that have no cap."""
    pod["spec"]["schedulerName"] = "default-scheduler"
    resources = pod["spec"]["containers"][0]["resources"]
    if LICENCE in resources["requests"] or number % 2:
        pod["metadata"]["namespace"] = ENFORCED_NAMESPACE
    else:
        pod["metadata"]["namespace"], pod["spec"]["nodeSelector"] = "default", {"pool": "plain"}
    return pod


def configuration(extender_address):
    """It asks the extender only about pods with a licence, and races for the rest unaided."""
    extender = {
        "urlPrefix": f"http://{extender_address}",
        "filterVerb": "filter",
        "nodeCacheCapable": True,
        "ignorable": True,
        "managedResources": [{"name": LICENCE, "ignoredByScheduler": True}],
    }
    return {"extenders": [extender]}


class AuditLog:
    def __init__(self, folder):
        bindings = {"group": "", "resources": ["pods/binding"]}
        rule = {
            "level": "Request",
            "users": ["admin"],
            "resources": [bindings],
            "omitStages": ["RequestReceived"],
        }
        claims = {"group": "resource.k8s.io", "resources": ["resourceclaims/status"]}
        rules = [rule, rule | {"resources": [claims], "verbs": ["update"]}]
        policy, self._file = folder / "audit-policy.json", folder / "audit.log"
        policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
        self.flags = [
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self._file}",
            "--audit-log-maxsize=10000",
        ]
        self._read = 0
        self.bound = self.refused = 0
        self.unguarded = set()
        """The UIDs of the pods that kube-scheduler bound while no leader could be reached."""
        self.unguarded_claims = set()
        """The same of the claims that it allocated."""
        self.refused_allocations = 0

    def catch_up(self):
        with self._file.open("rb") as log:
            log.seek(self._read)
            *lines, _ = log.read().split(b"\n")
        for line in lines:
            self._read += len(line) + 1
            self._note(json.loads(line))
        return self

    def _note(self, entry):
        is_refused = "denied the request" in entry["responseStatus"].get("message", "")
        is_unguarded = any(mark in key for key in entry["annotations"] for mark in _UNGUARDED)
        if entry["objectRef"]["resource"] == "resourceclaims":
            self.refused_allocations += is_refused
            if is_unguarded and entry["responseStatus"]["code"] == 200:
                self.unguarded_claims.add(entry["objectRef"]["uid"])
            return
        self.refused += is_refused
        if entry["responseStatus"]["code"] == 201:
            self.bound += 1
            if is_unguarded:
                self.unguarded.add(entry["objectRef"]["uid"])
