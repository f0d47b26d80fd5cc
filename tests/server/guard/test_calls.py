"""Bad calls to the admission listener, its two lesser jobs, and what its account may not do."""

import copy
import json
from contextlib import closing

import pytest

from scheduler.sandbox.api import Api, ApiError
from tests.deploy.installation import MANIFESTS, NAMESPACE
from tests.server.guard.installed import SECRET, review
from tests.support.objects import namespace, node, pod, policy
from tests.support.waiting import wait_until

BAD_CALLS = {
    "not JSON": ({"body": b"{"}, 400, "not an AdmissionReview"),
    "not text": ({"body": b'{"request": {"uid": "\xff"}}'}, 400, "not an AdmissionReview"),
    "no request": ({"json": {}}, 400, "missing required field `request`"),
    "wrong type": ({"json": review(7, "n")}, 400, "request.object.metadata.name"),
    "no node": ({"json": review("p", "")}, 400, "request.object.target.name"),
    "long name": ({"json": review("p" * 254, "n")}, 400, "1 to 253"),
    "a path": ({"json": review("..", "n")}, 400, "request.object.metadata.name"),
    "a selector": ({"json": review("p", "n,a=b")}, 400, "request.object.target.name"),
    "two lines": ({"json": review("p", "n", namespace="a\nb")}, 400, "request.namespace"),
    "deep": ({"body": b'{"x":' + b"[" * 10**5}, 400, "nested too deeply"),
    "huge": ({"body": b" " * (2**20 + 1)}, 413, "larger than 1 MiB"),
    "compressed": ({"body": b"x", "headers": {"Content-Encoding": "gzip"}}, 415, "compressed"),
    "stalled": ({"body": b"{", "headers": {"Content-Length": "99"}}, 408, "within 2 s"),
}


def test_bad_calls_are_refused_by_name_and_hold_nothing(cluster, installed):
    cluster.create_all([node("n"), pod("p", "4", scheduler="absent")])
    leader = installed.leader()
    for name, (call, status, cause) in BAD_CALLS.items():
        reply = installed.call(leader, "/binding", **call)
        assert (name, reply.status, cause in reply.data.decode()) == (name, status, True), reply.data
    for odd in (review("ghost", "n"), review("p", "n", uid="another"), review("p", "nowhere")):
        assert installed.call(leader, "/binding", json=odd).json()["response"] == {
            "uid": "review",
            "allowed": True,
        }
    for path in ("/policy", "/default-to-loadline"):
        assert installed.call(leader, path, json={"request": {"uid": "", "object": []}}).status == 400
    assert leader.metric("loadline_guard_bad_calls_total") == len(BAD_CALLS) + 2
    assert leader.metric("loadline_guard_counted_pods") == 0
    cluster.create(pod("own", "4"))
    assert cluster.wait_bound("own") == "n"


def test_an_invalid_policy_is_rejected_while_loadline_runs(cluster, installed):
    def apply(document):
        return cluster.kubectl("apply", "-f", "-", stdin=json.dumps(document), check=False).stderr

    broken = policy(nodePools=[{"reserved": {"memroy": "1Gi"}}])
    leader = installed.leader()
    assert "spec.nodePools[0].reserved.memroy: unknown resource" in apply(broken)
    assert apply(policy(strategy="Pack")) == ""
    wait_until(lambda: cluster.get("SchedulingPolicy", "loadline").get("status"), "a status")
    assert apply(policy(strategy="Spread")) == ""
    installed.route_to()
    assert apply(broken) == ""
    installed.route_to(leader)
    cluster.kubectl("label", "schedulingpolicy", "loadline", "seen=yes")


def test_a_namespace_can_default_to_loadline(cluster, installed):
    def scheduler_of(where, asked=None):
        path = cluster.path("pods", namespace=where)
        created = cluster.request("POST", path, pod("web", namespace=where, scheduler=asked), dryRun="All")
        return created["spec"]["schedulerName"]

    chosen = {"loadline.dev/default": "true"}
    cluster.create(namespace("chosen", chosen))
    cluster.patch("namespaces", "kube-system", {"metadata": {"labels": chosen}})
    leader = installed.leader()
    cluster.kubectl("apply", "-f", MANIFESTS / "optional/default-to-loadline.yaml")
    wait_until(lambda: scheduler_of("chosen") == "loadline", "the webhook to be trusted")
    assert scheduler_of("chosen", "other") == "other"
    assert scheduler_of("default") == scheduler_of("kube-system") == "default-scheduler"
    leader.kill()
    assert scheduler_of("chosen") == "default-scheduler"


def _first(**changes):
    return lambda configuration: configuration["webhooks"][0].update(changes)


FORBIDDEN_CHANGES = {
    "failing closed": _first(failurePolicy="Fail"),
    "other resources": lambda each: each["webhooks"][0]["rules"][0].update(resources=["secrets"]),
    "another address": _first(clientConfig={"url": "https://127.0.0.1:1/"}),
    "another Service": lambda each: each["webhooks"][0]["clientConfig"]["service"].update(name="other"),
    "a field less": _first(matchConditions=None),
    "a field more": lambda each: each["webhooks"][-1].update(
        matchConditions=[{"name": "a", "expression": "false"}]
    ),
    "a webhook less": lambda each: each["webhooks"].pop(),
    "no webhook": lambda each: each["webhooks"].clear(),
    "a webhook more": lambda each: each["webhooks"].append(
        each["webhooks"][0] | {"name": "more.loadline.dev"}
    ),
    "a finalizer": lambda each: each["metadata"].update(finalizers=["example.com/stay"]),
}


def test_the_account_can_write_only_its_certificate(cluster, installed):
    def is_refused(method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        try:
            account.send(method, path, body, content_type=kind, dryRun="All")
        except ApiError as error:
            assert error.status == 403, error
            return True
        return False

    def secret(name=SECRET, kind="kubernetes.io/tls"):
        metadata = {"name": name, "annotations": {"kubernetes.io/service-account.name": "other"}}
        return {"metadata": metadata, "type": kind, "stringData": {"tls.crt": "", "tls.key": ""}}

    secrets, path = (
        cluster.path("secrets", namespace=NAMESPACE),
        cluster.path("ValidatingWebhookConfiguration", "loadline"),
    )
    with closing(Api(cluster.plane.url, installed.token, cluster.plane.ca_file)) as account:
        wait_until(lambda: is_refused("POST", secrets, secret("other")), "the policies to load")
        assert is_refused("POST", secrets, secret(kind="kubernetes.io/service-account-token"))
        assert is_refused("POST", cluster.path("secrets"), secret())
        assert not is_refused("POST", secrets, secret())
        for read in (secrets, f"{secrets}/loadline-tls"):
            with pytest.raises(ApiError, match="403"):
                account.send("GET", read)

        stored = cluster.request("GET", path)
        allowed = {"the bundle": lambda each: each["webhooks"][0]["clientConfig"].update(caBundle="AAAA")}
        for name, change in (FORBIDDEN_CHANGES | allowed).items():
            change(changed := copy.deepcopy(stored))
            wait_until(
                lambda c=changed, n=name: is_refused("PATCH", path, c) == (n not in allowed), name, timeout=10
            )
    for each in cluster.list("ValidatingAdmissionPolicy"):
        assert not each.get("status", {}).get("typeChecking", {}).get("expressionWarnings")
