"""Checks the outcome of a run on the mixed cluster, from the API server alone."""

from collections import Counter

from tests.bench.churn import key
from tests.bench.mixed_cluster import NEVER_FITS
from tests.bench.verify import overcommitted
from tests.support.objects import REQUIRED, ZONE


def _misplaced(pod, node, claim_zones):
    spec, labels = pod["spec"], node["metadata"]["labels"]
    namespace, name = key(pod)
    tolerated = {toleration["key"] for toleration in spec.get("tolerations", [])}
    claims = [volume["persistentVolumeClaim"]["claimName"] for volume in spec.get("volumes", [])]
    broken = {
        "is bound, though it cannot fit": NEVER_FITS in pod["metadata"].get("labels", {}),
        "is outside its pool": not spec.get("nodeSelector", {}).items() <= labels.items(),
        "does not tolerate its node": any(t["key"] not in tolerated for t in node["spec"].get("taints", [])),
        "is outside its volume's zone": any(claim_zones[namespace, c] != labels[ZONE] for c in claims),
    }
    return [f"{name} {what}" for what, is_broken in broken.items() if is_broken]


def _repelled(pods):
    """Every term here selects just the pods that carry it."""
    hosts = Counter(
        (pod["spec"]["nodeName"], pod["metadata"]["namespace"], str(term["labelSelector"]))
        for pod in pods
        for term in pod["spec"].get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, [])
    )
    return [
        f"{node} holds {count} pods that repel each other" for (node, *_), count in hosts.items() if count > 1
    ]


def _claim_zones(api):
    zones = {}
    for volume in api.list("persistentvolumes", resourceVersion="0"):
        claim, [term] = (
            volume["spec"]["claimRef"],
            volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"],
        )
        zones[claim["namespace"], claim["name"]] = term["matchExpressions"][0]["values"][0]
    return zones


def verify_mixed(api, expected):
    """Returns the bound pods, which must include `expected`. Churn skews a spread, so none is checked."""
    nodes = {node["metadata"]["name"]: node for node in api.list("nodes")}
    # The cache is far quicker than etcd, and the run has already seen its last binding there.
    pods = api.list("pods", fieldSelector="spec.nodeName!=", resourceVersion="0")
    staying = {key(pod) for pod in pods if "deletionTimestamp" not in pod["metadata"]}
    problems = [f"{name} is waiting or was evicted" for _, name in expected - staying]
    problems += overcommitted(pods, nodes) + _repelled(pods)
    claim_zones = _claim_zones(api)
    for pod in pods:
        problems += _misplaced(pod, nodes[pod["spec"]["nodeName"]], claim_zones)
    assert not problems, "; ".join(problems[:5])
    return pods
