"""Users other than the administrator, and kubeconfigs with chosen fields."""

import json
import tempfile
from pathlib import Path

from tests.support.waiting import wait_until

_RBAC = "rbac.authorization.k8s.io"


def rule(verbs, resources="*"):
    """Both are space-separated."""
    return {"apiGroups": ["*"], "resources": resources.split(), "verbs": verbs.split()}


def account(cluster, name, *rules):
    """Makes a service account with these permissions, and returns a token."""
    metadata = {"metadata": {"name": name}}
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", **metadata})
    cluster.create({"apiVersion": f"{_RBAC}/v1", "kind": "ClusterRole", **metadata, "rules": rules})
    grant = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
    }
    cluster.create({"apiVersion": f"{_RBAC}/v1", "kind": "ClusterRoleBinding", **metadata, **grant})
    if rules:
        wanted = {"verb": rules[0]["verbs"][0], "resource": rules[0]["resources"][0]}
        review = {"spec": {"user": f"system:serviceaccount:default:{name}", "resourceAttributes": wanted}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        wait_until(lambda: cluster.request("POST", path, review)["status"]["allowed"], "RBAC to take effect")
    return cluster.service_account_token(name)


def edited_kubeconfig(original, *, user=None, cluster=None):
    """A copy with another user, or more cluster fields."""
    config = json.loads(original.read_text())
    if user is not None:
        config["users"][0]["user"] = user
    config["clusters"][0]["cluster"] |= cluster or {}
    path = Path(tempfile.mkdtemp(dir=original.parent), "kubeconfig")
    path.write_text(json.dumps(config))
    return path
