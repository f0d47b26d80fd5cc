"""Specs that the reader and the real API server are both tested with."""

FULL_SPEC = {
    "strategy": "Pack",
    "preemption": "All",
    "gangReserveAfterSeconds": 300,
    "limitRiskWeight": 2,
    "reserveForDaemonSets": True,
    "requireCPUHardcap": True,
    "nodePools": [
        {
            "name": "general",
            "nodeSelector": {
                "matchLabels": {"pool": "general"},
                "matchExpressions": [{"key": "example.com/spot", "operator": "DoesNotExist"}],
            },
            "podsPerCore": 10,
            "reserved": {"cpu": 0.5, "memory": "1.5Gi", "hugepages-2Mi": "4Mi"},
            "maxLimitRatio": {"memory": 1.15, "cpu": 4},
            "missingLimits": "Refuse",
        },
        {"maxLimitRatio": {"cpu": "1.5"}},
    ],
    "clusterResources": {"example.com/license": 5},
    "budgets": [
        {
            "name": "team-a",
            "namespaceSelector": {"matchLabels": {"team": "a"}},
            "requests": {"memory": "10G", "cpu": "2500m"},
        }
    ],
}


def _pool(path, advice, **fields):
    return {"nodePools": [fields]}, f"spec.nodePools[0].{path}", advice


def _expression(path, advice, **fields):
    selector = {"matchExpressions": [fields]}
    return _pool(f"nodeSelector.matchExpressions[0]{path}", advice, nodeSelector=selector)


def _labels(path, advice, labels):
    return _pool(f"nodeSelector.matchLabels{path}", advice, nodeSelector={"matchLabels": labels})


# A spec, the path of its one bad field, and part of what is said about it.
BAD_SPECS = {
    "misspelt in the spec": ({"stratgy": "Pack"}, "spec.stratgy", "did you mean strategy?"),
    "wrong case": ({"requireCpuHardCap": True}, "spec.requireCpuHardCap", "did you mean requireCPUHardcap?"),
    "like no field": ({"zzz": 1}, "spec.zzz", "the fields here are strategy, preemption"),
    "at the wrong depth": ({"podsPerCore": 1}, "spec.podsPerCore", "belongs at spec.nodePools[].podsPerCore"),
    "misspelt in a pool": _pool("podPerCore", "did you mean podsPerCore?", podPerCore=1),
    "misspelt in a selector": _pool(
        "nodeSelector.matchLabel", "matchLabels?", nodeSelector={"matchLabel": {}}
    ),
    "a pod's form of selector": _pool("nodeSelector.pool", "are matchLabels", nodeSelector={"pool": "a"}),
    "misspelt in an expression": _expression(".value", "values?", key="a", operator="Exists", value=["b"]),
    "misspelt in a budget": ({"budgets": [{"request": {}}]}, "spec.budgets[0].request", "requests?"),
    "misspelt in a budget's selector": (
        {"budgets": [{"namespaceSelector": {"matchlabels": {}}}]},
        "spec.budgets[0].namespaceSelector.matchlabels",
        "did you mean matchLabels?",
    ),
    "misspelt resource": _pool("maxLimitRatio.memroy", "did you mean memory?", maxLimitRatio={"memroy": 1}),
    "a quota's resource": _pool(
        "reserved['requests.cpu']", "did you mean cpu?", reserved={"requests.cpu": 1}
    ),
    "a ratio of pods": _pool("maxLimitRatio.pods", "unknown resource", maxLimitRatio={"pods": 1}),
    "a node's resource shared": ({"clusterResources": {"cpu": 1}}, "spec.clusterResources.cpu", "a domain"),
    "misspelt choice": ({"strategy": "pack"}, "spec.strategy", "did you mean Pack?"),
    "negative amount": _pool("reserved.cpu", "must not be negative", reserved={"cpu": -1}),
    "negative quantity": _pool("reserved.cpu", "must not be negative", reserved={"cpu": "-100m"}),
    "unreadable amount": _pool("reserved.memory", "'10GB' is not a quantity", reserved={"memory": "10GB"}),
    "amount of no kind": _pool("reserved.cpu", "must be a quantity", reserved={"cpu": True}),
    "millibytes": _pool("reserved.memory", "did you mean 200Mi?", reserved={"memory": "200m"}),
    "huge amount": _pool("reserved.memory", "more than Kubernetes can count", reserved={"memory": "50E"}),
    "half a counter": ({"clusterResources": {"a.io/b": 2.5}}, "spec.clusterResources['a.io/b']", "whole"),
    "zero ratio": _pool("maxLimitRatio.cpu", "above 0", maxLimitRatio={"cpu": 0}),
    "ratio as a percentage": _pool("maxLimitRatio.cpu", "such as 1.2", maxLimitRatio={"cpu": "120%"}),
    "negative count": _pool("podsPerCore", "from 0 to", podsPerCore=-1),
    "fractional count": _pool("podsPerCore", "a whole number", podsPerCore=1.5),
    "switch for a count": ({"limitRiskWeight": True}, "spec.limitRiskWeight", "a whole number, not true"),
    "text for a switch": ({"requireCPUHardcap": "false"}, "spec.requireCPUHardcap", "true or false"),
    "mapping for a list": ({"nodePools": {"name": "a"}}, "spec.nodePools", "must be a list"),
    "too many pools": ({"nodePools": [{}] * 257}, "spec.nodePools", "the limit is 256"),
    "two pools of one name": ({"nodePools": [{"name": "a"}] * 2}, "spec.nodePools[1].name", "nodePools[0]"),
    "two budgets of one name": ({"budgets": [{"name": "a"}] * 2}, "spec.budgets[1].name", "already"),
    "bad name": _pool("name", "not a valid name", name="a b"),
    "unquoted label value": _labels(".gpu", "put it in quotes", {"gpu": True}),
    "bad label value": _labels(".pool", "not a label value", {"pool": "a,b"}),
    "bad label key": _labels("['pool=a']", "not a label key", {"pool=a": ""}),
    "unknown operator": _expression(".operator", "did you mean Exists?", key="a", operator="Exist"),
    "no key": _expression(".key", "is required", operator="Exists"),
    "no values": _expression("", "needs values", key="a", operator="NotIn"),
    "needless values": _expression("", "takes no values", key="a", operator="Exists", values=["b"]),
}
