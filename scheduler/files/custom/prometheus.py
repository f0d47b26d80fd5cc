"""The pods of the Prometheus operator's kinds, which have a pod's fields and no pod template."""

from collections.abc import Iterator

from scheduler.files.checkers import mapping, text_map
from scheduler.files.custom.fields import Field
from scheduler.files.parts import Part, like
from scheduler.files.pod_schema import CLAIM_TEMPLATE, CONTAINER, POD_SPEC, RESOURCES
from scheduler.model.meta import Body

GROUP = "monitoring.coreos.com"

_PASSED_ON = ("affinity", "hostNetwork", "nodeSelector", "priorityClassName", "tolerations", "volumes")
_OWN_SELECTORS = "additionalLabelSelectors"
_SHARD = "operator.prometheus.io/shard"
_SIDES = ("requests", "limits")
# The defaults of the operator's flags.
_RELOADER = {side: {"cpu": "10m", "memory": "50Mi"} for side in _SIDES}
_SMALL = {"memory": "200Mi"}


def server(name: str, spec: Field) -> Iterator[Part]:
    return _shards(f"prometheus-{name}", spec, _labels("prometheus", name) | {"prometheus": name})


def agent(name: str, spec: Field) -> Iterator[Part]:
    labels, title = _labels("prometheus-agent", name), f"prom-agent-{name}"
    if spec["mode"].text() == "DaemonSet":
        return iter([like("DaemonSet", title, 1, _template(spec, "prometheus", labels, {}), labels)])
    return _shards(title, spec, labels)


def alertmanager(name: str, spec: Field) -> Iterator[Part]:
    labels, title = _labels("alertmanager", name) | {"alertmanager": name}, f"alertmanager-{name}"
    yield _stateful(title, spec, _template(spec, "alertmanager", labels, _SMALL), labels, f"{title}-db")


def thanos_ruler(name: str, spec: Field) -> Iterator[Part]:
    labels, title = _labels("thanos-ruler", name) | {"thanos-ruler": name}, f"thanos-ruler-{name}"
    yield _stateful(title, spec, _template(spec, "thanos-ruler", labels, _SMALL), labels, f"{title}-data")


def _labels(program: str, name: str) -> dict[str, str]:
    own = {"name": program, "instance": name, "managed-by": "prometheus-operator"}
    return {f"app.kubernetes.io/{key}": value for key, value in own.items()}


def _shards(title: str, spec: Field, common: dict[str, str]) -> Iterator[Part]:
    for shard in range(spec["shards"].count(1) or 1):
        labels = common | {
            "operator.prometheus.io/name": common["app.kubernetes.io/instance"],
            _SHARD: str(shard),
        }
        template = _template(spec, "prometheus", labels, {})
        yield _stateful(f"{title}-shard-{shard}" if shard else title, spec, template, labels, f"{title}-db")


def _stateful(name: str, spec: Field, template: Body, labels: dict[str, str], volume: str) -> Part:
    storage, claims = spec["storage"], []
    if storage["emptyDir"]:
        pass
    elif storage["ephemeral"]:
        claim = storage["ephemeral"]["volumeClaimTemplate"].needed().read(CLAIM_TEMPLATE)
        own = {"name": volume, "ephemeral": {"volumeClaimTemplate": claim}}
        template["spec"]["volumes"] = [own, *template["spec"].get("volumes", ())]
    elif claim := storage["volumeClaimTemplate"].read(CLAIM_TEMPLATE):
        metadata = {"name": volume} | claim.get("metadata", {})
        claims = [{"metadata": metadata, "spec": {"accessModes": ["ReadWriteOnce"]} | claim["spec"]}]
    return like("StatefulSet", name, spec["replicas"].count(1), template, labels, volumeClaimTemplates=claims)


def _template(spec: Field, program: str, labels: dict[str, str], default_requests: Body) -> Body:
    resources = spec["resources"].read(RESOURCES, {})
    containers = {
        program: resources | {"requests": default_requests | resources.get("requests", {})},
        "config-reloader": _RELOADER,
    }
    if spec["thanos"]:
        containers["thanos-sidecar"] = spec["thanos"]["resources"].read(RESOURCES, {})
    spreads = [_spread(each, labels) for each in spec["topologySpreadConstraints"].each()]
    written = {name: spec[name].value for name in _PASSED_ON} | {"topologySpreadConstraints": spreads}
    pod = POD_SPEC(written | {"containers": [{"name": program}]}, spec.path, spec.findings)
    pod["containers"] = _patched(containers, spec["containers"])
    first = {} if program == "thanos-ruler" else {"init-config-reloader": _RELOADER}
    pod["initContainers"] = _patched(first, spec["initContainers"])
    return {"metadata": {"labels": spec["podMetadata"]["labels"].read(text_map, {})}, "spec": pod}


def _patched(resources_by_name: Body, patches: Field) -> list[Body]:
    containers = {name: {"name": name, "resources": each} for name, each in resources_by_name.items()}
    for patch in (each.read(CONTAINER) for each in patches.each()):
        before, after = resources_by_name.get(patch["name"], {}), patch.get("resources", {})
        resources = {side: before.get(side, {}) | after.get(side, {}) for side in _SIDES}
        containers[patch["name"]] = patch | {"resources": resources}
    return list(containers.values())


def _spread(written: Field, labels: dict[str, str]) -> Body:
    spread = {key: value for key, value in written.read(mapping).items() if key != _OWN_SELECTORS}
    if scope := written[_OWN_SELECTORS].text():
        own = {key: value for key, value in labels.items() if key != _SHARD or scope == "OnShard"}
        selector = written["labelSelector"]
        own = selector["matchLabels"].read(text_map, {}) | own
        spread["labelSelector"] = selector.read(mapping, {}) | {"matchLabels": own}
    return spread
