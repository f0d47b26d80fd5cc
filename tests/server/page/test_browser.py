"""The page in Chromium, following a real API server. A test that changes the cluster undoes it."""

import re
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from scheduler.cache.gangs import GROUP_LABEL, MINIMUM_LABEL, NAME_LABEL
from tests.server.page.locators import cell, cells, expect_cell, visit
from tests.support.objects import ZONE, namespace, node, pod, policy
from tests.support.proxy import EVERYTHING, Proxy

GPU = "nvidia.com/gpu"
MARKUP = '<img src="/x" onerror="document.title=1"><b id="bold">&amp;</b>'
# The spread of brightness in the middle of a screenshot, from 0 to 255.
CONTRAST = """async (bytes) => {
    const context = new OffscreenCanvas(14, 14).getContext("2d");
    context.drawImage(await createImageBitmap(new Blob([new Uint8Array(bytes)])), 0, 0);
    const greens = context.getImageData(3, 3, 8, 8).data.filter((_, index) => index % 4 === 1);
    return Math.max(...greens) - Math.min(...greens);
}"""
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
    pod(
        "web",
        "2",
        "4Gi",
        limits={"cpu": 3, "memory": "10Gi"},
        node="a1",
        namespace="shop",
        labels={"app": "Store"},
    ),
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
    page.goto(ui.link)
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


def is_uncovered(locator):
    return locator.evaluate(
        """(element) => {
            const { left, right, top, bottom } = element.getBoundingClientRect();
            const isOnTop = (y) => element.contains(document.elementFromPoint((left + right) / 2, y));
            return isOnTop(top + 1) && isOnTop(bottom - 1);
        }"""
    )


def test_in_a_narrow_window_the_panel_covers_neither_the_cursor_nor_the_footer(shown):
    shown.set_viewport_size({"width": 500, "height": 600})
    cell(shown, "a1").click()
    expect(shown.locator("#panel h2")).to_be_in_viewport()
    for key in ("Shift", "ArrowDown", "ArrowDown", "End", "Home"):
        shown.keyboard.press(key)
        assert all(is_uncovered(shown.locator(each)) for each in ("[data-cursor]", "#readout", ".legend")), (
            key
        )


@pytest.mark.parametrize(("width", "opened"), [(1440, ""), (700, ""), (700, "node=gpu")])
def test_a_double_click_opens_the_node_that_was_under_it(page, ui, width, opened):
    page.set_viewport_size({"width": width, "height": 700})
    title = visit(page, ui, opened).locator("h2")
    # The lowest point of a tile in view, from which the page will scroll furthest.
    name, x, y = page.evaluate(
        """() => {
            const x = document.querySelector("#map").getBoundingClientRect().left + 200;
            for (let y = innerHeight - 1; ; y -= 3) {
                const tile = document.elementFromPoint(x, y).closest("[data-name^=a]");
                if (tile) return [tile.dataset.name, x, y];
            }
        }"""
    )
    page.mouse.dblclick(x, y)
    expect(title).to_have_text(name)
    expect(page.locator("[data-cursor]")).to_have_attribute("data-name", name)


def test_find_reaches_placed_pods_labels_reasons_and_budgets(shown, added):
    hits, title = shown.locator("#hits b"), shown.locator("#panel h2")

    def find(text, *keys):
        shown.keyboard.press("/")
        shown.keyboard.type(text)
        for key in keys:
            shown.keyboard.press(key)

    find("shop/web", "Enter")
    expect(title).to_have_text("shop/web")
    expect(cells(shown)).to_have_text([re.compile("a1")])
    find("app=store")
    expect(shown.get_by_label("Find")).to_have_value("app=store")
    expect(shown.locator("#hits small")).to_have_text(["on a1, app=Store"])
    shown.keyboard.press("Escape")
    shown.keyboard.press("Escape")
    find("a1")
    find("shop", "ArrowDown", "ArrowDown", "Enter")
    expect(shown.get_by_label("Find")).to_have_value("shop")
    expect(shown.locator("#panel")).to_be_focused()
    expect(title).to_have_text("shop/web")
    find("shop")
    expect(hits).to_have_text(["shop", "shop/web"])
    shown.keyboard.press("ArrowDown")
    shown.keyboard.press("Enter")
    expect(shown.locator("#panel .kind")).to_have_text("budget")
    condition = {
        "type": "PodScheduled",
        "status": "False",
        "reason": "Unschedulable",
        "message": "Insufficient cpu",
    }
    with added(pod("odd", "9", status={"conditions": [condition]})):
        for text in ("unschedulable", "insufficient CPU"):
            find(text)
            expect(hits).to_have_text(["default/odd"])
            hits.click()
        expect(title).to_have_text("default/odd")


def test_back_reopens_the_last_panel_and_a_link_needs_no_namespace(page, ui, added):
    title = visit(page, ui, "pod=web").locator("h2")
    expect(title).to_have_text("shop/web")
    cell(page, "a2").click()
    page.get_by_label("Sort").select_option("load")
    page.keyboard.press("Escape")
    for expected in ("a2", "shop/web"):
        page.go_back()
        expect(title).to_have_text(expected)
    with added(pod("web")):
        expect(page.locator("#details button")).to_have_text(["default/web", "shop/web"])


def test_selected_text_outlives_an_update(shown, added):
    cell(shown, "a1").click()
    for selector, text in (("#panel tbody button >> nth=0", "shop/web"), ("#map h2 >> nth=0", "east")):
        shown.locator(selector).evaluate("(each) => getSelection().selectAllChildren(each)")
        with added(pod("larger", "2500m", node="a1")):
            expect(shown.locator("#panel tbody tr")).to_have_count(3)
        expect(shown.locator("#panel tbody tr")).to_have_count(2)
        assert shown.evaluate("getSelection().toString()").startswith(text)


def test_a_very_long_resource_name_does_not_stretch_the_totals(shown, added):
    before = shown.locator("#resources").bounding_box()["height"]
    with added(node("odd", resources={f"{'.'.join(['long' * 15] * 4)}/{'name' * 15}": 1})):
        expect(shown.locator("#resources label")).to_have_count(5)
        assert shown.locator("#resources").bounding_box()["height"] == before


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_a_cordoned_nodes_stripes_show_at_every_level(shown, scheme):
    shown.emulate_media(color_scheme=scheme)
    sample = shown.locator(".legend .cordoned")
    for level in ("0", "3", "4", "5", "over"):
        sample.evaluate("(each, level) => (each.dataset.level = level)", level)
        assert shown.evaluate(CONTRAST, list(sample.screenshot())) > 40, level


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
            "default/trainwaiting0 started, 3 waiting, minimum 36 nvidia.com/gpu in all",
            "default/runningstarted1 started, 0 waiting, minimum 1no resources in all",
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
    # Seven cells make a row.
    steps = [
        ("Home", "a0"),
        ("ArrowRight", "a1"),
        ("ArrowDown", "a8"),
        ("ArrowDown", "gpu"),
        ("ArrowDown", "gpu"),
    ]
    steps += [("ArrowLeft", "b0"), ("ArrowUp", "a7"), ("PageDown", "b0"), ("ArrowLeft", "a9"), ("End", "gpu")]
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
