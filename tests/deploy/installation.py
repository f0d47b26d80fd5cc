"""The manifests, as tests read and install them."""

import re
import subprocess
import textwrap
from functools import cache
from pathlib import Path

import yaml

from scheduler.sandbox.binaries import program

ROOT = Path(__file__).parents[2]
MANIFESTS = ROOT / "manifests"
CHART = MANIFESTS / "chart"
NAMESPACE = "loadline-system"


def read(path):
    return list(yaml.safe_load_all((MANIFESTS / path).read_text()))


[POLICY_CRD] = read("base/policy-crd.yaml")
[PODGROUP_CRD] = read("optional/podgroup-crd.yaml")


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def documented(heading, language):
    """The code blocks of one section of the guide."""
    section = (ROOT / "docs/install.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return [textwrap.dedent(each) for each in re.findall(rf"```{language}\n(.*?) *```", section, re.DOTALL)]


def by_name(text):
    """Under keys such as `Service/loadline`."""
    objects = [each for each in yaml.safe_load_all(text) if each]
    named = {f"{each['kind']}/{each['metadata']['name']}": each for each in objects}
    assert len(named) == len(objects)
    return named


def kustomized(folder=""):
    return by_name(output(program("kubectl"), "kustomize", MANIFESTS / folder))


@cache
def shipped_container(folder=""):
    [container] = kustomized(folder)["Deployment/loadline"]["spec"]["template"]["spec"]["containers"]
    return container


def shipped_flags(folder=""):
    """Without those that name the pod's address."""
    arguments = shipped_container(folder)["args"]
    return [each.replace("$(POD_NAMESPACE)", NAMESPACE) for each in arguments if "$(POD_IP)" not in each]


def install(cluster, folder=""):
    result = cluster.kubectl("apply", "-k", MANIFESTS / folder)
    cluster.kubectl("wait", "--for=condition=Established", f"crd/{POLICY_CRD['metadata']['name']}")
    return result


def policy_status(cluster):
    return cluster.get("SchedulingPolicy", "loadline").get("status", {})


def policy_condition(cluster, name):
    """The condition if it describes the current spec, or else {}."""
    resource = cluster.get("SchedulingPolicy", "loadline")
    conditions = resource.get("status", {}).get("conditions", [])
    generation = resource["metadata"]["generation"]
    return next((c for c in conditions if (c["type"], c["observedGeneration"]) == (name, generation)), {})


def pod_group(name, min_member):
    return {
        "apiVersion": "scheduling.x-k8s.io/v1alpha1",
        "kind": "PodGroup",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"minMember": min_member},
    }
