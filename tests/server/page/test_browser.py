"""The page in Chromium, following a real API server. A test that changes the cluster undoes it."""

import re
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from scheduler.cache.gangs import GROUP_LABEL, MINIMUM_LABEL, NAME_LABEL
from tests.support.objects import ZONE, namespace, node, pod, policy
from tests.support.proxy import EVERYTHING, Proxy

GPU = "nvidia.com/gpu"
MARKUP = '<img src="/x" onerror="document.title=1"><b id="bold">&amp;</b>'
POLICY_CRD = Path(__file__).parents[3] / "manifests/base/policy-crd.yaml"


def owned_by(kind, name):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "u-1", "controller": True}
    return {"ownerReferences": [owner]}


def member(name, minimum, **spec):
    return pod(name, labels={NAME_LABEL: name.split("-")[0], MINIMUM_LABEL: str(minimum)}, **spec)


SCENE = [
    *(node(f"a{i}", labels={ZONE: "east"}) for i in range(10)),
    node("b0", labels={ZONE: "west"}, unschedulable=True),
    node("gpu", resources={GPU: 4}, labels={ZONE: "west", "tier": "dear"}),
    pod("web", "2", "4Gi", limits={"cpu": 3, "memory": "10Gi"}, node="a1", namespace="shop"),
    pod("logs", "1", "1Gi", node="a1", metadata=owned_by("DaemonSet", "logs")),
    *(pod(f"large-{i}", "5", metadata=owned_by("ReplicaSet", "large")) for i in range(3)),
    pod("small", "1", scheduler="default-scheduler"),
    *(member(f"train-{i}", 3, requests={GPU: 2}) for i in range(3)),
    member("running-0", 1, node="a2"),
    pod("orphan", labels={GROUP_LABEL: "missing"}),
]


@pytest.fixture(scope="module")
def link(module_cluster):
    module_cluster.install_crd(yaml.safe_load(POLICY_CRD.read_text()))
    module_cluster.create(namespace("shop", {"team": "shop"}))
    budget = {"name": "shop", "namespaceSelector": {"matchLabels": {"team": "shop"}}, "requests": {"cpu": 8}}
    pools = [{"name": "dear", "nodeSelector": {"matchLabels": {"tier": "dear"}}}]
    module_cluster.create_all([*SCENE, policy(budgets=[budget], nodePools=pools)])
    with closing(Proxy(module_cluster.plane)) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def ui(browser, link, start_ui):
    return start_ui(link.kubeconfig)


@pytest.fixture
def shown(page, ui):
    page.goto(ui.url)
    expect(cells(page)).to_have_count(12)
    return page


@pytest.fixture
def added(module_cluster):
    @contextmanager
    def add(*objects):
        module_cluster.create_all(objects)
        try:
            yield
        finally:
            for each in objects:
                module_cluster.delete(each["kind"], each["metadata"]["name"])

    return add


def cells(page):
    return page.locator("#map [role=option]")


def cell(page, name):
    return page.locator(f"#map [data-name='{name}']")


def expect_cell(page, name, label, level):
    expect(cell(page, name)).to_have_accessible_name(f"{name}: {label}")
    expect(cell(page, name)).to_have_attribute("data-level", level)


def test_the_map_is_coloured_by_requests_or_limits_of_any_resource(shown):
    expect(shown.locator("#counts")).to_have_text(re.compile("12 nodes3 pods placed1 node at risk"))
    expect(shown.locator("#map h2")).to_have_text(["east10 nodes · 7%", "west2 nodes · 0%"])
    expect_cell(shown, "a1", "CPU requests 3 of 4 (75%), memory at risk", "4")
    expect_cell(shown, "b0", "CPU requests 0 of 4 (0%), cordoned", "0")
    shown.locator("#resources").get_by_text("Memory").click()
    shown.get_by_text("Limits", exact=True).click()
    expect_cell(shown, "a1", "Memory limits 11Gi of 8Gi (138%), memory at risk", "over")
    expect(cell(shown, "a1")).to_have_css("background-color", "rgb(243, 180, 74)")
    shown.locator("#resources").get_by_text(GPU).click()
    expect_cell(shown, "a0", f"{GPU} limits 0 of 0", "none")
    shown.reload()
    expect_cell(shown, "gpu", f"{GPU} limits 0 of 4 (0%)", "0")


def test_grouping_sorting_and_finding(shown):
    shown.get_by_label("Group").select_option("(pool)")
    expect(shown.locator("#map h2")).to_have_text([re.compile("^dear1 node "), re.compile(r"^\(none\)11 ")])
    shown.get_by_label("Group").select_option("")
    shown.get_by_label("Sort").select_option("load")
    expect(cells(shown).first).to_have_attribute("data-name", "a1")
    shown.get_by_label("Find").fill("TIER=dear")
    expect(cells(shown)).to_have_text(["0%gpu"])
    shown.get_by_label("Find").fill("large-2")
    expect(shown.locator("#waiting b")).to_have_text(["default/large-2"])
    expect(shown.get_by_text("No node matches.")).to_be_visible()


def test_a_node_shows_its_pods(shown):
    cell(shown, "a1").click()
    panel = shown.locator("#panel")
    expect(panel.locator("tbody td")).to_have_text(
        ["shop/webBurstable", "2", "3", "default/logsBurstable, add-on", "1", "none"]
    )
    expect(panel.locator(".loads li").nth(1)).to_have_text(
        "Memory5Gi of 8Gi (62%)limits 11Gi (138%) · add-ons 1Gi · 1 pod with no limit"
    )
    panel.get_by_text("shop/web").click()
    expect(panel.locator(".verdict")).to_contain_text("bound to node a1")


def test_a_narrow_window_shows_the_node_that_was_opened(shown):
    shown.set_viewport_size({"width": 700, "height": 560})
    cell(shown, "a1").click()
    expect(shown.locator("#panel h2")).to_be_in_viewport()


def test_waiting_pods_are_explained(shown):
    rows, panel = shown.locator("#waiting button"), shown.locator("#panel")
    expect(rows.locator("b")).to_have_text(
        [f"default/{n}" for n in ("large-0", "orphan", "small", "train-0")]
    )
    expect(rows.first).to_contain_text("\N{MULTIPLICATION SIGN}35 CPU")
    rows.first.click()
    expect(panel.locator(".verdict")).to_contain_text("fits none of the 12 nodes")
    expect(panel.locator(".advice li").first).to_contain_text("from 5 to 4")
    expect(panel.locator(".refusals li").first).to_contain_text(re.compile("^11 nodes.*needs 5 CPU, 4 free"))
    rows.nth(2).click()
    expect(panel.locator(".verdict")).to_contain_text("fits 11 of 12 nodes")
    expect(panel.locator("tbody tr")).to_have_count(5)


def test_gangs_and_budgets(shown):
    expect(shown.locator("#gangs button")).to_have_text(
        [
            re.compile("^default/missinginvalidPodGroup default/missing was not found"),
            "default/trainwaiting0 started, 3 waiting, minimum 3",
            "default/runningstarted1 started, 0 waiting, minimum 1",
        ]
    )
    shown.locator("#gangs").get_by_text("default/train").click()
    expect(shown.locator("#panel")).to_contain_text("minimum 3, 0 started, 3 waiting, 2 would fit")
    expect(shown.locator("#budgets li")).to_have_text(["shop25%CPU: 2 of 8"])


def test_the_keyboard_reaches_everything(shown):
    def press(*keys):
        for key in keys:
            shown.keyboard.press(key)

    def at(name):
        expect(shown.locator("#map")).to_have_attribute(
            "aria-activedescendant", cell(shown, name).get_attribute("id")
        )
        expect(shown.locator("#readout")).to_contain_text(f"{name}: ")

    press("/", "Tab", "ArrowRight", "Tab", "ArrowRight")
    expect(cell(shown, "a0")).to_have_accessible_name(re.compile("Memory limits"))
    press("Tab", "Tab", "Tab")
    # Eight cells make a row.
    steps = [
        ("Home", "a0"),
        ("ArrowRight", "a1"),
        ("ArrowDown", "a9"),
        ("ArrowDown", "gpu"),
        ("ArrowDown", "gpu"),
    ]
    steps += [("ArrowLeft", "b0"), ("ArrowUp", "a8"), ("PageDown", "b0"), ("ArrowLeft", "a9"), ("End", "gpu")]
    for key, name in steps:
        press(key)
        at(name)
    press("Enter")
    expect(shown.locator("#panel")).to_contain_text("pool dear")
    press("Escape", "Tab", "Enter")
    expect(shown.locator("#panel")).to_be_focused()
    expect(shown.locator("#panel h2")).to_have_text("default/large-0")
    press("Escape")
    expect(shown.locator("#panel")).to_be_hidden()
    expect(shown.locator("#waiting button").first).to_be_focused()


def test_it_follows_the_cluster_and_keeps_the_focus(shown, added):
    shown.locator("#waiting button").first.click()
    expect(shown.locator(".verdict")).to_contain_text("fits none")
    shown.locator("#waiting button").first.focus()
    with added(node("huge", "8"), pod("new", "1", node="huge"), pod("another", "9")):
        expect_cell(shown, "huge", "CPU requests 1 of 8 (12%)", "1")
        expect(shown.locator(".verdict")).to_contain_text("would go to node huge")
        expect(shown.locator("#waiting button")).to_have_count(5)
        expect(shown.locator("#waiting button").nth(1)).to_be_focused()
        cell(shown, "huge").click()
        expect(shown.locator("#panel")).to_contain_text("default/new")
    expect(shown.locator("#panel")).to_contain_text("There is no such node now.")
    expect(cells(shown)).to_have_count(12)
    expect(shown.locator("#waiting button")).to_have_count(4)


def test_text_stays_text(shown, ui, added):
    condition = {"type": "PodScheduled", "status": "False", "reason": MARKUP, "message": MARKUP}
    with added(pod("odd", "9", status={"conditions": [condition]})):
        expect(shown.locator("#waiting")).to_contain_text(MARKUP)
        shown.locator("#waiting").get_by_text("default/odd").click()
        expect(shown.locator("#panel")).to_contain_text(MARKUP)
        expect(shown.locator("img, #bold")).to_have_count(0)
    shown.goto(f"{ui.url}#node=<b>x</b>&resource=<i>&measure=name&group=constructor")
    expect(shown.locator("#panel h2")).to_have_text("<b>x</b>")
    expect_cell(shown, "a0", "CPU requests 0 of 4 (0%)", "0")
    expect(shown.locator("#waiting button")).to_have_count(4)


def test_it_says_when_it_is_out_of_date(shown, link):
    expect(shown.locator("#state")).to_have_text("Live")
    with link.drop(EVERYTHING):
        link.cut()
        expect(shown.get_by_role("alert")).to_contain_text("The API server is out of reach")
    expect(shown.locator("#state")).to_have_text("Live")
    shown.context.set_offline(True)
    expect(shown.get_by_role("alert")).to_contain_text("loadline ui does not answer")
    shown.context.set_offline(False)
    expect(shown.locator("#alert")).to_be_hidden()
    assert {call.method for call in link.calls()} == {"GET"}
