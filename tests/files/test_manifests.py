"""Checking objects: slips are named, and everything legitimate passes."""

import copy
import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduler.files.checkers import FieldError, Findings
from scheduler.files.documents import read_documents
from scheduler.files.manifests import read_manifests
from scheduler.files.schema import SCHEMAS
from scheduler.model.errors import UserError
from tests.support import objects

DEPLOYMENT = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      nodeSelector:
        disk: ssd
      tolerations:
      - key: gpu
        operator: Exists
      securityContext:
        runAsUser: 1
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - {key: zone, operator: In, values: [a]}
      containers:
      - name: main
        image: web:1
        resources:
          requests:
            cpu: 500m
            memory: 1Gi
          limits:
            nvidia.com/gpu: 1
"""
STORED = {"uid": "u", "resourceVersion": "1"}


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "app.yaml").write_text(content if isinstance(content, str) else json.dumps(content))
        return read_manifests(read_documents(tmp_path / "app.yaml"), "default")

    return read


SLIPS = {
    "misspelt": ("nodeSelector:", "nodeSelecter:", "spec.template.spec.nodeSelecter", "mean nodeSelector?"),
    "snake case": ("nodeSelector:", "node_selector:", "node_selector", "mean nodeSelector?"),
    "capital": ("replicas", "Replicas", "spec.Replicas", "mean replicas?"),
    "singular": ("requests", "request", "containers[0].resources.request", "mean requests?"),
    "long name cut": ("IgnoredDuringExecution", "", "nodeAffinity.requiredDuringScheduling", "unknown field"),
    "resource": ("memory:", "memroy:", "requests.memroy", "mean memory?"),
    "no domain": ("nvidia.com/gpu", "gpu", "limits.gpu", "nvidia.com/gpu"),
    "operator": ("Exists", "Exist", "tolerations[0].operator", "Equal, Exists"),
    "unit": ("1Gi", "1GB", "requests.memory", "'1GB' is not a quantity"),
    "decimal comma": ("500m", "0,5", "requests.cpu", "not a quantity"),
    "negative": ("500m", "-1", "requests.cpu", "negative"),
    "infinite": ("500m", ".inf", "requests.cpu", "not a quantity"),
    "half a GPU": ("gpu: 1", "gpu: 0.5", "limits.nvidia.com/gpu", "whole number"),
    "bare label": ("disk: ssd", "disk: yes", "nodeSelector.disk", "quotes"),
    "quoted count": ("replicas: 2", "replicas: '2'", "spec.replicas", "whole number"),
    "no values": (", values: [a]", "", "matchExpressions[0].values", "at least one"),
    "child outdented": ("        disk:", "      disk:", "spec.template.spec.disk", "under nodeSelector"),
    "amount outdented": ("            memory", "          memory", "resources.memory", "indentation"),
    "limits indented": ("          limits", "            limits", "requests.limits", "indentation"),
    "dash lost": ("      - key: gpu", "        key: gpu", "tolerations", "expected a list"),
    "stray dash": ("  operator: Exists", "- effect: NoSchedule", "tolerations[1]", "stray dash"),
    "in the container": ("image: web:1", "nodeSelector: {a: b}", "containers[0].nodeSelector", "indentation"),
    "in the workload": ("replicas: 2", "tolerations: []", "spec.tolerations", "indentation"),
    "second label outdented": ("disk: ssd", "disk: ssd\n      pool: a", "spec.pool", "under nodeSelector"),
    "swallowed by a probe": (
        "image: web:1",
        "livenessProbe: {httpGet: {port: 80, resources: {}}}",
        "livenessProbe.httpGet.resources",
        "indentation",
    ),
    "a label that reads as a number": ("disk: ssd", "disk: 1234e56", "nodeSelector.disk", "quotes"),
    "a surge": ("replicas: 2", "strategy: {rollingUpdate: {maxSurge: '1'}}", "maxSurge", "such as 25%"),
    "swallowed": ("runAsUser: 1", "nodeName: a", "securityContext.nodeName", "indentation"),
}


@pytest.mark.parametrize("right, wrong, field, advice", SLIPS.values(), ids=SLIPS)
def test_a_slip_is_named_with_its_file_object_and_field(read, right, wrong, field, advice):
    with pytest.raises(UserError) as caught:
        read("# first\n" + DEPLOYMENT.replace(right, wrong))
    assert "app.yaml:2: Deployment web: " in str(caught.value)
    assert f"{field}: " in str(caught.value)
    assert advice in str(caught.value)


@pytest.mark.parametrize(
    "right, wrong, message",
    [
        ("kind: Deployment", "kind: Deploymnet", "Did you mean Deployment?"),
        ("kind: Deployment", "kind: deployment", "Did you mean Deployment?"),
        ("kind: Deployment", "Kind: Deployment", "Is 'Kind' meant"),
        ("apps/v1", "extensions/v1beta1", "a Deployment is apps/v1"),
        ("kind: Deployment", "kind: \uff24\uff45\uff50\uff4c\uff4f\uff59ment", "holds a character"),
        ("apps/v1\nkind: Deployment", "v1\nkind: list\nitems: []", "Did you mean List?"),
        ("apps/v1", "v1", "a Deployment is apps/v1"),
        ("spec:\n  replicas", "---\nspec:\n  replicas", "spec: is missing"),
    ],
)
def test_a_slip_cannot_hide_a_workload(read, right, wrong, message):
    with pytest.raises(UserError) as caught:
        read(DEPLOYMENT.replace(right, wrong))
    assert message in str(caught.value)


def test_no_line_can_lose_its_indentation_in_silence(read):
    lines = DEPLOYMENT.splitlines()
    expected = read(DEPLOYMENT).objects[0].body
    flattened = ["\n".join(line.lstrip() for line in lines)]
    shifted = [
        "\n".join([*lines[:index], line[lost:], *lines[index + 1 :]])
        for index, line in enumerate(lines)
        for lost in range(2, len(line) - len(line.lstrip()) + 1, 2)
    ]
    accepted = []
    for text in flattened + shifted:
        try:
            accepted.append(read(text).objects[0].body)
        except UserError:
            continue
    # `resources` is a field of the pod too, so that one slip gives another valid manifest.
    assert [body for body in accepted if body != expected and "resources" not in pod_spec(body)] == []


def pod_spec(deployment):
    return deployment["spec"]["template"]["spec"]


def test_lists_are_opened_and_other_kinds_counted(read):
    others = [
        {"apiVersion": "v1", "kind": "ConfigMap", "data": {"nodeSelecter": 1}},
        {"apiVersion": "v1", "kind": "ConfigMap"},
        {"apiVersion": "example.com/v1", "kind": "Job"},
    ]
    bare = {key: value for key, value in objects.pod("b").items() if key not in ("kind", "apiVersion")}
    pods = {"apiVersion": "v1", "kind": "PodList", "items": [bare]}
    found = read({"apiVersion": "v1", "kind": "List", "items": [objects.node("a"), pods, *others]})
    assert [(each.kind, each.name) for each in found.objects] == [("Node", "a"), ("Pod", "b")]
    assert found.skipped == {"ConfigMap": 2, "Job": 1}


def test_nulls_and_bare_numbers_are_tidied(read):
    pod = objects.pod("a", nodeSelector=None, affinity={"nodeAffinity": None}, tolerations=[None])
    pod["metadata"] |= {"creationTimestamp": None, "labels": {"empty": None}}
    pod["spec"]["containers"][0]["resources"] = {"limits": None, "requests": {"cpu": 0.1, "memory": 10**9}}
    found = read(pod)
    body = found.objects[0].body
    assert body["metadata"] == {"name": "a", "namespace": "default", "labels": {"empty": ""}}
    assert body["spec"]["containers"][0]["resources"] == {"requests": {"cpu": "0.1", "memory": "1000000000"}}
    assert "null" not in json.dumps(body)
    assert found.warnings == []


@pytest.mark.parametrize("memory, warns", [("100m", True), ("100Mi", False), ("1288490188800m", False)])
def test_thousandths_of_a_byte_draw_a_warning(read, memory, warns):
    warnings = read(objects.pod("a", memory=memory)).warnings
    assert ["Did you mean 100Mi?" in each for each in warnings] == ([True] if warns else [])


def test_a_blank_quantity_is_unset_and_draws_a_warning(read):
    found = read(DEPLOYMENT.replace("cpu: 500m", "cpu:"))
    assert pod_spec(found.objects[0].body)["containers"][0]["resources"]["requests"] == {"memory": "1Gi"}
    assert ["requests.cpu: has no value" in each for each in found.warnings] == [True]


def test_a_newer_clusters_object_passes_but_an_edit_to_it_is_checked(read):
    newer = {"affinity": {"rackAffinity": {}}, "tolerations": [{"key": "a", "operator": "Matches"}]}
    found = read(objects.pod("a", metadata=STORED, nodeSelectorPolicy="Soft", **newer))
    assert len(found.warnings) == 2
    # The engine must see it, to say that it cannot evaluate it.
    assert found.objects[0].body["spec"]["affinity"] == {"rackAffinity": {}}
    with pytest.raises(UserError, match="mean nodeSelector"):
        read(objects.pod("a", metadata=STORED, nodeSelecter={"a": "b"}))


def test_two_objects_of_one_name(read):
    assert len(read([objects.pod("a"), objects.pod("a"), objects.pod("a", namespace="b")]).objects) == 2
    with pytest.raises(UserError, match="item 2: Pod a: differs from the one of the same name"):
        read([objects.pod("a", 1), objects.pod("a", 2)])


CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n  labels: {a: b}\n"
HARMLESS_REPEATS = {
    "a ConfigMap's label": CONFIG_MAP.replace("a: b", "a: b, a: c"),
    "in JSON": '{"apiVersion": "v1", "kind": "Secret", "type": "a", "type": "b"}',
    "the workload's own label": DEPLOYMENT.replace("name: web", "name: web\n  labels: {a: b, a: c}"),
    "an annotation": DEPLOYMENT.replace("      labels:", "      annotations: {a: b, a: c}\n      labels:"),
    "a field that is not read": DEPLOYMENT.replace("runAsUser: 1", "runAsUser: 1\n        runAsUser: 2"),
    "the same value": DEPLOYMENT.replace("replicas: 2", "replicas: 2\n  replicas: 2"),
    "a custom kind's own field": "apiVersion: monitoring.coreos.com/v1\nkind: Prometheus\n"
    "metadata: {name: p}\nspec: {retention: 1d, retention: 2d}",
}
HARMFUL_REPEATS = {
    "replicas": DEPLOYMENT.replace("replicas: 2", "replicas: 20\n  replicas: 2"),
    "a pod's label": DEPLOYMENT.replace("      labels:", "      labels:\n        app: x"),
    "a lost dash": DEPLOYMENT.replace("      - name: main", "      - name: side\n        name: main"),
    "a lost --- before a ConfigMap": DEPLOYMENT + CONFIG_MAP,
    "a lost --- between two workloads": DEPLOYMENT + DEPLOYMENT.replace("web", "api"),
    "a list's items": "apiVersion: v1\nkind: List\nitems: [{}]\nitems: []",
    "a custom kind's size": HARMLESS_REPEATS["a custom kind's own field"]
    .replace("retention", "shards")
    .replace("d,", ",")
    .replace("d}", "}"),
}


@pytest.mark.parametrize("text", HARMLESS_REPEATS.values(), ids=HARMLESS_REPEATS)
def test_a_repeat_that_changes_no_answer_draws_a_warning(read, text):
    assert ["is repeated, and the last one wins" in each for each in read(text).warnings] == [True]


@pytest.mark.parametrize("text", HARMFUL_REPEATS.values(), ids=HARMFUL_REPEATS)
def test_a_repeat_that_could_change_the_answer_is_refused(read, text):
    with pytest.raises(UserError, match=r"app\.yaml:\d+: the key '\w+' is repeated"):
        read(text)


@pytest.mark.parametrize(
    "requests, cpu, warnings", [("cpu: 1, <<: *big", "8", 1), ("<<: *big, cpu: 1", "1", 0)]
)
def test_a_merge_overwrites_what_comes_before_it(read, requests, cpu, warnings):
    resources = f"{{limits: &big {{cpu: 8}}, requests: {{{requests}}}}}"
    found = read(DEPLOYMENT.partition("        resources:")[0] + f"        resources: {resources}")
    assert pod_spec(found.objects[0].body)["containers"][0]["resources"]["requests"] == {"cpu": cpu}
    assert ["requests.cpu: is replaced by the <<" in each for each in found.warnings] == [True] * warnings


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[key], (*path, key))


ODD_VALUES = st.sampled_from([None, True, -1, 1.5, 10**30, "", "x", "\ud800", [], [[]], {}, {"a": {}}, [{}]])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(list(paths(yaml.safe_load(DEPLOYMENT)))[1:]), ODD_VALUES)
def test_any_value_anywhere_is_tidied_for_good_or_refused(path, odd):
    body = holder = yaml.load(DEPLOYMENT, yaml.CSafeLoader)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = odd
    check = SCHEMAS["Deployment"].checker
    try:
        tidy = check(body, None, Findings(stored=False))
    except FieldError:
        return
    assert check(copy.deepcopy(tidy), None, Findings(stored=False)) == tidy


def test_every_kind_and_field_that_the_api_server_knows_passes(module_cluster, read):
    """Builds each kind with every field of the server's own OpenAPI document filled in."""
    groups = module_cluster.request("GET", "/openapi/v3")["paths"]
    types = {}
    # The groups of another module's CRDs linger in the index after their documents have gone.
    for group in filter(re.compile(r"(api|apis/\w+|apis/[\w.]+\.k8s\.io)/v\w+").fullmatch, groups):
        types |= module_cluster.request("GET", f"/openapi/v3/{group}")["components"].get("schemas", {})

    def filled(schema, name=""):
        reference = schema.get("allOf", [schema])[0].get("$ref", "").rpartition("/")[2]
        if reference.endswith("Quantity"):
            return "1"
        if reference.endswith("IntOrString"):
            return 1
        schema = types.get(reference, schema)
        if "properties" in schema:
            fields = schema["properties"].items()
            return {key: filled(each, key) for key, each in fields if key != "resourceClaimTemplateName"}
        if "additionalProperties" in schema:
            return {
                "cpu" if name in ("default", "max") else "a.example/b": filled(schema["additionalProperties"])
            }
        if schema.get("type") == "array":
            return [filled(schema["items"], name)]
        if name == "operator" and "enum" not in schema:
            return "In"
        if choices := schema.get("enum"):
            return "In" if "In" in choices else choices[-1]
        return {"integer": 1, "boolean": True, "object": {}}.get(
            schema.get("type"), SAMPLE_TEXT.get(name, "a")
        )

    read_kinds = set()
    for schema in types.values():
        for gvk in schema.get("x-kubernetes-group-version-kind", ()):
            identity = {"apiVersion": f"{gvk['group']}/{gvk['version']}".lstrip("/"), "kind": gvk["kind"]}
            if gvk["kind"] not in SCHEMAS:
                assert read(identity).objects == []
                continue
            body = filled(schema) | identity
            # Only a saved object may have every one of some fields that exclude each other.
            if gvk["group"] != "resource.k8s.io":
                del body["metadata"]["resourceVersion"]
            found = read(body)
            assert found.warnings == []
            read_kinds |= {each.kind for each in found.objects}
    assert read_kinds == SCHEMAS.keys() - {"DeviceTaintRule", "PodGroup", "ScaledObject", "SchedulingPolicy"}


SAMPLE_TEXT = {"restartPolicy": "Always"}
