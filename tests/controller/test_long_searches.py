"""`loadline run` goes on while one decision takes long."""

import re

import psutil
import pytest

from tests.engine.crowded import helm_labels, nodes
from tests.support.objects import disruption_budget, gang_labels, pod, priority_class
from tests.support.waiting import wait_until

NODES, MEMBERS, BUDGETS = 120, 100, 20


def placed(cluster, prefix):
    return sum(name.startswith(prefix) and bool(node) for name, node in cluster.placements().items())


@pytest.fixture
def searching(cluster, loadline):
    """Loadline, and the frozen copy of it that was looking for a gang's victims."""
    cluster.create_all([priority_class("urgent", 9), *nodes(NODES, 4)])
    cluster.create_all(disruption_budget(f"b{i}", 2, helm_labels(f"r{i}")) for i in range(BUDGETS))
    lesser = {"terminationGracePeriodSeconds": 0}
    cluster.create_all(
        pod(f"low{i}", 1, node=f"n{i // 4}", labels=helm_labels(f"r{i % BUDGETS}"), **lesser)
        for i in range(4 * NODES)
    )
    urgent = {"labels": gang_labels("train", MEMBERS), "priorityClassName": "urgent"}
    members = [pod(f"m{i}", 3, f"{100 + i}Mi", **urgent) for i in range(MEMBERS)]
    cluster.create_all(members[1:])
    running = loadline()
    cluster.create(members[0])
    [copy] = wait_until(psutil.Process(running.pid).children, "a long search", interval=0.002)
    copy.suspend()
    yield running, copy
    if copy.is_running():
        copy.kill()


def test_other_pods_are_bound_meanwhile_and_the_log_names_the_slow_one(cluster, searching):
    running, copy = searching
    cluster.create(pod("other"))
    cluster.wait_bound("other")
    assert running.status("/healthz") == 200
    assert (placed(cluster, "m"), placed(cluster, "low")) == (0, 4 * NODES)

    copy.resume()
    wait_until(lambda: placed(cluster, "m") == MEMBERS, "the gang to start")
    assert placed(cluster, "low") == 4 * NODES - 3 * MEMBERS
    assert re.search(r"Deciding pod default/m\d+ with its gang default/train took \d", running.log())


def test_room_that_came_free_meanwhile_spares_the_victims(cluster, searching):
    _, copy = searching
    cluster.create_all(nodes(NODES + MEMBERS, 4)[NODES:])
    cluster.create(pod("witness", nodeSelector={"kubernetes.io/hostname": f"n{NODES + MEMBERS - 1}"}))
    cluster.wait_bound("witness")
    copy.resume()
    wait_until(lambda: placed(cluster, "m") == MEMBERS, "the gang to start")
    assert placed(cluster, "low") == 4 * NODES


def test_a_search_whose_process_is_killed_is_tried_again(cluster, searching):
    running, copy = searching
    copy.kill()
    wait_until(lambda: placed(cluster, "m") == MEMBERS, "the gang to start")
    assert "in a long search: its process was ended by signal 9" in running.log()
