"""What the page says of pods, gangs and nodes is the whole truth, for kube-scheduler's pods too."""

import re
import signal

import pytest
from playwright.sync_api import expect

from tests.deploy.installation import POLICY_CRD
from tests.server.page.locators import cell, cells, visit
from tests.support.objects import container, gang_labels, limited, node, pod, policy, priority_class, theirs

FPGA = "example.com/fpga"


@pytest.fixture
def show(cluster, page, start_ui):
    """Makes the objects, and then opens the page on them."""
    started = []

    def start(objects, fragment=""):
        cluster.install_crd(POLICY_CRD)
        cluster.create_all(objects)
        started.append(start_ui(cluster.kubeconfig))
        return visit(page, started[-1], fragment)

    start.servers = started
    yield start
    page.goto("about:blank")
    for each in started:
        each.process.kill()


def test_a_budget_is_named_and_can_be_opened(show, page):
    budgets = [{"name": "lab", "requests": {FPGA: 5}}, {"name": "frozen", "requests": {"memory": 0}}]
    pods = [
        pod("busy", requests={FPGA: 5}, node="a"),
        pod("one", requests={FPGA: 1}),
        pod("cold", memory="1Gi"),
    ]
    panel = show([node("a", resources={FPGA: 5}), node("b"), policy(budgets=budgets), *pods], "pod=one")
    expect(panel.locator(".verdict")).to_contain_text(f"also held by the {FPGA} of budget lab")
    expect(panel.locator(".refusals")).to_contain_text("budget lab")

    page.locator("#waiting").get_by_text("default/cold").click()
    expect(panel.locator(".verdict")).to_contain_text("This pod is held only by the memory of budget frozen")
    expect(panel.locator(".advice li")).to_contain_text(["Raise the memory of budget frozen from 0 to 1Gi"])
    frozen = page.locator("#budgets button", has_text="frozen")
    assert frozen.locator(".spent").bounding_box()["width"] == frozen.locator(".bar").bounding_box()["width"]

    page.locator("#budgets").get_by_text("lab").click()
    expect(panel.locator("tbody td")).to_have_text(["default/busy", "5"])
    expect(panel.locator(".rows b")).to_have_text(["default/one"])


def test_a_budgets_panel_lists_a_gang_that_is_too_large_only_as_a_whole(show):
    members = [pod(f"m{i}", "2", labels=gang_labels("g", 3)) for i in range(3)]
    budget = policy(budgets=[{"name": "team", "requests": {"cpu": 5}}])
    panel = show([node("a", "8"), budget, *members, pod("small", "1")], "budget=team")
    expect(panel.locator(".rows small")).to_have_text(["6 CPU in all"])


def test_a_gang_shows_its_total_and_its_blocked_member_even_behind_gates(show, page):
    mpi = {"labels": gang_labels("mpi", 4)}
    members = [pod("launcher", "100m", **mpi), *(pod(f"worker-{i}", "15", **mpi) for i in range(3))]
    held = {"labels": gang_labels("held", 2), "schedulingGates": [{"name": "example.com/queue"}]}
    panel = show([node("a", "16"), node("b", "16"), *members, pod("h0", "1", **held), pod("h1", "1", **held)])
    expect(page.locator("#gangs button")).to_have_text(
        [
            "default/heldgated0 started, 0 waiting, 2 gated, minimum 22 CPU in all",
            "default/mpiwaiting0 started, 4 waiting, minimum 445.1 CPU in all",
        ]
    )
    page.locator("#waiting").get_by_text("45.1 CPU in all").click()
    expect(panel.locator("h3")).to_contain_text(["Any one of these would make the gang fit", "for it alone"])
    panel.get_by_role("button", name=re.compile("^worker-")).click()
    expect(panel.locator("h2")).to_contain_text("default/worker-")


def test_a_node_that_is_not_ready_and_a_limit_beside_a_sidecar_with_none(show, page):
    down = node("down", status={"conditions": [{"type": "Ready", "status": "Unknown"}]})
    both = [container("app", memory="1Gi", limits={"memory": "40Gi"}), container("sidecar")]
    pods = [
        pod("greedy", containers=both, node="a"),
        pod("big", memory="4Gi", limits={"memory": "4Gi"}, node="a"),
    ]
    panel = show([down, node("a", memory="24G"), node("b"), *pods], "node=down")
    expect(cell(page, "down")).to_contain_text("not ready")
    expect(panel.locator(".tag")).to_have_text(["not ready"])

    page.get_by_role("button", name="1 node at risk").click()
    expect(cells(page)).to_have_count(1)
    cell(page, "a").click()
    names = panel.locator("tbody button")
    expect(panel.locator("tbody td:last-child")).to_have_text(["40Gi+", "4Gi"])
    expect(panel.locator(".loads")).to_contain_text("5Gi of 22.4Gi (22%)limits 44Gi (197%)")
    for heading, first in (("Memory request", "big"), ("Memory request", "greedy"), ("Pod", "big")):
        panel.get_by_role("button", name=heading, exact=True).click()
        expect(names.first).to_have_text(f"default/{first}")
    page.get_by_text("Show all nodes").click()
    expect(cells(page)).to_have_count(3)


def test_kube_schedulers_victim_says_for_whom_it_goes(show, page, cluster, kube_scheduler):
    urgent = theirs("urgent", "3", priorityClassName="high")
    panel = show([node("a"), priority_class("high", 10), theirs("low", "3", node="a"), urgent], "pod=low")
    expect(panel.locator(".verdict.good")).to_contain_text("already bound")
    kube_scheduler()
    expect(panel.locator(".verdict.warn")).to_have_text(
        "This pod is being evicted from node a, for default/urgent."
    )
    panel.get_by_role("button", name="default/urgent").click()
    expect(panel.locator(".verdict")).to_contain_text("waits for evicted pods to leave")
    expect(panel).to_contain_text("Scheduler: default-scheduler")


@pytest.mark.parametrize("with_extender", [True, False], ids=["with the extender", "without"])
def test_kube_schedulers_pod_that_the_policy_refuses(
    show, page, cluster, kube_scheduler, loadline, with_extender
):
    strict = policy(nodePools=[{"name": "all", "maxLimitRatio": {"memory": 1}}])
    panel = show([node("a"), strict, limited("greedy", "40Gi")], "pod=default/greedy")
    expect(panel).to_contain_text("keeps to the policy only if Loadline is its extender")
    if with_extender:
        kube_scheduler(
            {"extenders": [{"urlPrefix": loadline().url, "filterVerb": "filter", "nodeCacheCapable": True}]}
        )
        expect(panel.locator("[data-key=reported]")).to_contain_text("memory limit ratio of pool all")
        expect(page.locator("#waiting .tag")).to_have_text(["Unschedulable"])
        expect(panel.locator(".caveat")).to_have_count(0)
    else:
        kube_scheduler()
        expect(panel).to_contain_text("It would not be placed there now: policy: would exceed")
        expect(page.locator("#waiting")).to_contain_text("No pod is waiting")


def test_a_verdict_that_the_condition_contradicts_is_not_green(show):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no"}
    panel = show([node("a"), pod("web", status={"conditions": [condition]})], "pod=web")
    expect(panel.locator(".verdict.warn")).to_contain_text("fits the only node")
    expect(panel.locator(".caveat")).to_contain_text(["could not place default/web", "uses no policy"])


def test_a_rejected_policy_is_named_on_the_page_and_in_the_terminal(show, page):
    show([node("a"), policy(nodePools=[{"maxLimitRatio": {"memroy": 0.5}}])])
    field = "spec.nodePools[0].maxLimitRatio.memroy"
    expect(page.locator("#warning")).to_contain_text(field)
    assert field in show.servers[0].process.log()


def test_a_pause_of_either_server_shows_in_a_narrow_window(show, page, cluster):
    page.set_viewport_size({"width": 600, "height": 400})
    show([node(f"n{i}") for i in range(40)])
    cell(page, "n39").scroll_into_view_if_needed()
    for process, words in (
        (cluster.plane.apiserver, "out of reach"),
        (show.servers[0].process, "slow to answer"),
    ):
        process.popen.send_signal(signal.SIGSTOP)
        try:
            expect(page.locator("#alert")).to_have_text(re.compile(rf"{words}\. These figures are \d+ s old"))
            expect(page.locator("#alert")).to_be_in_viewport()
        finally:
            process.popen.send_signal(signal.SIGCONT)
        expect(page.locator("#state")).to_have_text("Live")


def test_a_slow_answer_puts_off_the_next_by_seconds_at_most(show, page, cluster):
    page.clock.install()
    show([node("a"), node("b")])
    held = []
    page.route("**/api/cluster*", lambda route: held.append(route), times=1)
    expect(page.locator("#state")).to_have_text("Waiting")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 20)
    held[0].continue_()
    expect(page.locator("#state")).to_have_text("Live")
    with page.expect_request("**/api/cluster*"):
        page.clock.run_for(5000)
