"""Whether an object of a kind that is not read could change a plan all the same."""

import re
from collections.abc import Iterator
from typing import Any

from scheduler.model.meta import Body

_INSTALLS = "it installs objects that are not in the files"
_KNOWN = {
    ("argoproj.io", "Application"): _INSTALLS,
    ("argoproj.io", "ApplicationSet"): _INSTALLS,
    ("helm.cattle.io", "HelmChart"): _INSTALLS,
    ("helm.toolkit.fluxcd.io", "HelmRelease"): _INSTALLS,
    ("kustomize.toolkit.fluxcd.io", "Kustomization"): _INSTALLS,
    ("trainer.kubeflow.org", "TrainJob"): "its pods are described by its training runtime",
}
# Others make pods from these.
_BLUEPRINT = re.compile(r".+Template|.*TrainingRuntime|CustomResourceDefinition")
_COUNT = re.compile(r"(?i).*(replicas|replicaCount|instances|numNodes)|count|members|size")


def why_it_matters(body: Body) -> str | None:
    group, kind = body["apiVersion"].rpartition("/")[0], body["kind"]
    if kind == "VerticalPodAutoscaler":
        match body:
            case {"spec": {"updatePolicy": {"updateMode": "Off"}}}:
                return None
        return "it changes the requests of its workload's pods"
    if (group, kind) in _KNOWN:
        return _KNOWN[group, kind]
    if "." not in group or _BLUEPRINT.fullmatch(kind):
        return None
    signs = set(_signs({key: value for key, value in body.items() if key not in ("metadata", "status")}))
    return f"it has {min(signs)}, so it may make pods, but its kind is not known" if signs else None


def _signs(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _signs(item)
    for key, item in value.items() if isinstance(value, dict) else ():
        match key, item:
            case ("containers", [{}, *_]) | ("container" | "podTemplate" | "podSpec", {}):
                yield "a pod template"
            case ("script", {"image": _}) | ("steps", [{"image": _}, *_]):
                yield "a container"
            case ("resource" | "resources", {"cpu": _} | {"memory": _}) | ("cores", int() | float()):
                yield "resources"
            case ("requests" | "limits", dict(amounts)) if _are_a_pods(amounts) and _holds_only_amounts(
                value
            ):
                yield "resources"
            case (_, int(count)) if type(count) is int and _COUNT.fullmatch(key):
                yield "replicas"
        yield from _signs(item)


def _are_a_pods(amounts: Body) -> bool:
    return any(name in ("cpu", "memory") or "/" in name for name in amounts)


def _holds_only_amounts(holder: Body) -> bool:
    """As a container's `resources` does, and a node pool with `limits` does not."""
    return holder.keys() <= {"requests", "limits", "claims"}
