"""Waits until the API server's admission has forgotten objects that are gone from etcd.

Admission reads caches of its own, which only a dry run shows. Where no dry run would show every object of a
kind, a tripwire of that kind is set: a cache that has it has also seen the deletions before it.
"""

from collections import defaultdict
from functools import partial
from itertools import count

from scheduler.sandbox.api import ApiError
from tests.support.objects import namespace, pod
from tests.support.waiting import wait_until

_ASIDE = "kube-node-lease"
_GROUP = "admissionregistration.k8s.io/v1"

_wait = partial(wait_until, interval=0.01)


def dry_run(api, obj):
    """The object as the server would store it, or the refusal, as text."""
    path = api.path(obj["kind"], namespace=obj["metadata"]["namespace"])
    try:
        return api.send("POST", path, obj, dryRun="All").data.decode()
    except ApiError as error:
        return f"refused: {error}"


class Admission:
    def __init__(self, plane):
        self._api = plane.api
        self._closed_port = plane.workspace.reserve_port()
        self._numbers = count()

    def forget(self, keys):
        """`keys` are etcd's, of what was deleted or put back. True if this may have left objects behind."""
        gone = defaultdict(set)
        for key in keys:
            resource, _, rest = key.decode().removeprefix("/registry/").partition("/")
            gone[resource].add(rest.partition("/")[0])
        if gone["validatingadmissionpolicies"] or gone["validatingadmissionpolicybindings"]:
            self._trip_policy()
        for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"):
            if gone[f"{kind.lower()}s"]:
                self._trip_webhook(kind)
        if gone["namespaces"]:
            self._trip_namespace()
        if gone["resourcequotas"]:
            self._trip_quota()
        for name in gone["priorityclasses"]:
            self._wait_for("no PriorityClass", priorityClassName=name)
        for name in gone["runtimeclasses"]:
            self._wait_for("not found", runtimeClassName=name)
        for name in gone["limitranges"]:
            self._outwait_limit_ranges(name)
        return any(gone[each] for each in gone if each.startswith(("validating", "mutating", "limitranges")))

    def _wait_for(self, text, name="trial", *, said=True, **fields):
        answer = partial(dry_run, self._api, pod(name, namespace=_ASIDE, **fields))
        _wait(lambda: (text in answer()) == said, lambda: f"admission to catch up: {answer()}")

    def _tripwire(self):
        """A new name, and a rule for the pod of that name alone, so that a tripwire may linger."""
        name = f"tripwire-{next(self._numbers)}"
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        return name, rule, {"matchLabels": {"tripwire": name}}

    def _create(self, kind, name, **fields):
        self._api.create({"apiVersion": _GROUP, "kind": kind, "metadata": {"name": name}, **fields})

    def _trip_policy(self):
        """The server reloads policies once a second."""
        name, rule, selector = self._tripwire()
        match = {"resourceRules": [rule], "objectSelector": selector}
        spec = {"matchConstraints": match, "validations": [{"expression": "false"}]}
        self._create("ValidatingAdmissionPolicy", name, spec=spec)
        spec = {"policyName": name, "validationActions": ["Deny"]}
        self._create("ValidatingAdmissionPolicyBinding", name, spec=spec)
        self._wait_for(f"with binding '{name}'", labels=selector["matchLabels"])

    def _trip_webhook(self, kind):
        name, rule, selector = self._tripwire()
        hook = {
            "name": f"{name}.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{self._closed_port}"},
            "rules": [rule],
            "objectSelector": selector,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        self._create(kind, name, webhooks=[hook])
        self._wait_for(hook["name"], labels=selector["matchLabels"])

    def _trip_namespace(self):
        for level in ("restricted", None):
            labels = {"pod-security.kubernetes.io/enforce": level}
            self._api.patch("Namespace", _ASIDE, {"metadata": {"labels": labels}})
            self._wait_for("violates PodSecurity", said=bool(level))

    def _trip_quota(self):
        metadata, full = {"name": "tripwire", "namespace": _ASIDE}, {"hard": {"pods": "0"}}
        self._api.create(
            {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": full, "status": full}
        )
        self._wait_for("quota: tripwire")
        self._api.delete("ResourceQuota", "tripwire", _ASIDE)
        self._wait_for("quota: tripwire", said=False)

    def _outwait_limit_ranges(self, name):
        """Any range for containers or pods changes or refuses a bare pod. `Cluster` keeps this wait short."""
        if not self._api.list("namespaces", fieldSelector=f"metadata.name={name}"):
            # A later namespace of this name would inherit them.
            self._api.create(namespace(name))

        def is_untouched():
            answer = dry_run(self._api, pod("trial", namespace=name))
            return not answer.startswith("refused") and "limit-ranger" not in answer

        _wait(is_untouched, f"admission to forget the LimitRanges of {name}")
