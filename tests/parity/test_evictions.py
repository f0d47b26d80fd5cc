"""The documented differences in whom a preemptor evicts, with each scheduler live on the same cluster."""

import pytest

from tests.support.objects import disruption_budget, node, pod, priority_class

WEB = {"app": "web"}
CLASSES = [priority_class(f"p{value}", value) for value in (1, 2, 9)]


def running(name, cpu, on, priority=0, **fields):
    return pod(name, cpu, node=on, **({"priorityClassName": f"p{priority}"} if priority else {}), **fields)


CASES = {
    "preemptors that come before the budget's status changes": (
        [
            *(node(f"n{i}") for i in range(4)),
            *(running(f"web{i}", 4, f"n{i}", labels=WEB) for i in range(2)),
            *(running(f"other{i}", 4, f"n{i}", 1) for i in range(2, 4)),
        ],
        [4, 4],
        {"Loadline": 1, "kube-scheduler": 2},
    ),
    "victims that one order of sparing misses": (
        [
            node("n"),
            running("web-small", 1, "n", 1, labels=WEB),
            running("web-large", 2, "n", labels=WEB),
            running("other", 1, "n", 2),
        ],
        [3],
        {"Loadline": 1, "kube-scheduler": 2},
    ),
}


@pytest.mark.parametrize(("objects", "sizes", "guarded_victims"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("scheduler", ["Loadline", "kube-scheduler"])
def test_a_budget_that_allows_one(
    cluster, kubelet, loadline, kube_scheduler, scheduler, objects, sizes, guarded_victims
):
    cluster.create_all(CLASSES)
    cluster.create_all([*objects, disruption_budget("web", 1, WEB)])
    if scheduler == "Loadline":
        loadline()
    else:
        kube_scheduler({"profiles": [{"schedulerName": "loadline"}]})
    for index, cpu in enumerate(sizes):
        cluster.create(pod(f"urgent{index}", cpu, priorityClassName="p9"))
        cluster.wait_bound(f"urgent{index}")
    assert 2 - len(cluster.list("pods", labelSelector="app=web")) == guarded_victims[scheduler]
