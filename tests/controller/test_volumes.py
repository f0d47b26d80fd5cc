"""`loadline run`, with the shipped role, beside kube-controller-manager's volume binder.

The tests share one cluster and one process. Each has nodes and a class of its own, and plays the provisioner.
"""

from contextlib import ExitStack, closing

import pytest

from scheduler.sandbox.workspace import Workspace
from tests.deploy.installation import read
from tests.support import storage as make
from tests.support.accounts import account, edited_kubeconfig
from tests.support.loadline import Loadline
from tests.support.objects import node
from tests.support.proxy import Calls, Proxy
from tests.support.waiting import holds_for, wait_until

CLAIMS, VOLUMES = "persistentvolumeclaims", "persistentvolumes"
VOLUME_WRITES = Calls("PATCH", f"/{VOLUMES}/")
VOLUME_WATCH = Calls("GET", f"/{VOLUMES}$", watch=True)
CLAIM_WRITES = Calls("PATCH", f"/{CLAIMS}/")


@pytest.fixture(scope="module")
def proxy(module_cluster):
    cluster = module_cluster
    [role] = read("base/cluster-role.yaml")
    token = account(cluster, "loadline", *role["rules"])
    with ExitStack() as stack:
        stack.callback(
            cluster.plane.start_controller_manager("persistentvolume-binder", "ephemeral-volume").kill
        )
        proxy = stack.enter_context(closing(Proxy(cluster.plane)))
        workspace = stack.enter_context(Workspace())
        loadline = Loadline(workspace, edited_kubeconfig(proxy.kubeconfig, user={"token": token}))
        stack.callback(loadline.kill)
        loadline.wait_ready()
        yield proxy
        assert "Traceback" not in loadline.log()


class Site:
    """A class named after the site, and nodes NAME-0, NAME-1 and so on, of one CPU each."""

    def __init__(self, cluster, name, nodes, provisioner):
        self.cluster, self.name = cluster, name
        self.nodes = [f"{name}-{i}" for i in range(nodes)]
        machines = [node(each, cpu=1, labels={"site": name}) for each in self.nodes]
        cluster.create_all([make.storage_class(name, provisioner), *machines])

    def pod(self, name, *sources, **options):
        return make.user(name, *sources, nodeSelector={"site": self.name}, **options)

    def start(self, name, **options):
        """A pod, and a claim of the same name."""
        self.cluster.create(make.claim(name, of=self.name))
        self.cluster.create(self.pod(name, name, **options))

    def add_volume(self, name, node, size="1Gi", **options):
        self.cluster.create(make.volume(name, size, self.name, terms=make.host(node), phase="", **options))

    def stock(self, name, node, size="1Gi"):
        self.add_volume(name, node, size)
        wait_until(lambda: self.cluster.get(VOLUMES, name)["status"]["phase"] == "Available")

    def selected_node(self, claim):
        def annotation():
            found = self.cluster.find(CLAIMS, claim)
            return found and found["metadata"].get("annotations", {}).get(make.SELECTED_NODE)

        return wait_until(annotation, f"a node to be selected for {claim}")

    def provision(self, claim, node, size="1Gi"):
        uid = self.cluster.get(CLAIMS, claim)["metadata"]["uid"]
        self.add_volume(f"pv-{claim}", node, size, claimRef=make.reference(claim, uid=uid))

    def volume_of(self, claim):
        return self.cluster.get(CLAIMS, claim)["spec"].get("volumeName")

    def wait_for_event(self, pod, text):
        wait_until(
            lambda: any(text in each["message"] for each in self.cluster.events(pod)),
            lambda: f"{text!r} among {[each['message'] for each in self.cluster.events(pod)]}",
        )


@pytest.fixture
def cluster(module_cluster):
    return module_cluster


@pytest.fixture
def site(cluster, proxy):
    return lambda name, nodes=1, provisioner=make.DRIVER: Site(cluster, name, nodes, provisioner)


def test_a_burst_binds_each_volume_to_one_claim_on_its_node(cluster, site):
    local = site("local", 4, make.NO_PROVISIONER)
    homes = {f"disk{i}": local.nodes[i % 3] for i in range(12)}
    for name, home in homes.items():
        local.add_volume(name, home)
    names = [f"burst{i}" for i in range(16)]
    cluster.create_all(make.claim(name, of="local") for name in names)
    cluster.create_all(local.pod(name, name) for name in names)

    def placed():
        found = {name: node for name, node in cluster.placements().items() if name in names and node}
        return len(found) >= 12 and found

    placements = wait_until(placed)
    assert {local.volume_of(name): node for name, node in placements.items()} == homes
    late = sorted(set(names) - set(placements))
    for name in late:
        cluster.wait_unschedulable(
            name, containing="4 node(s) didn't find available persistent volumes to bind"
        )
    for name in late:
        local.add_volume(f"disk-{name}", local.nodes[3])
    assert [cluster.wait_bound(name) for name in late] == [local.nodes[3]] * 4
    assert len({local.volume_of(name) for name in names}) == 16
    annotations = cluster.get(VOLUMES, "disk0")["metadata"]["annotations"]
    assert annotations == {"pv.kubernetes.io/bound-by-controller": "yes"}


def test_pods_that_wait_for_a_provisioner_delay_no_other(cluster, site):
    slow = site("slow", 2)
    # More than the binder takes at once.
    names = [f"slow{i}" for i in range(110)]
    cluster.create_all(make.claim(name, of="slow") for name in names)
    cluster.create_all(slow.pod(name, name) for name in names)
    selected = {name: slow.selected_node(name) for name in names}
    cluster.create(slow.pod("quick"))
    cluster.wait_bound("quick")
    slow.provision("slow7", selected["slow7"])
    assert cluster.wait_bound("slow7") == selected["slow7"]
    assert [name for name, node in cluster.placements().items() if name in names and node] == ["slow7"]


def turn_down(site, name):
    site.cluster.patch(CLAIMS, name, {"metadata": {"annotations": {make.SELECTED_NODE: None}}})


SETBACKS = {
    "deleted": (lambda site, name: site.cluster.delete("pods", name), None),
    "failed": (turn_down, 'binding volumes: provisioning failed for PVC "failed"'),
    "unclaimed": (lambda site, name: site.cluster.delete(CLAIMS, name), 'PVC "unclaimed" was deleted'),
    "misplaced": (lambda site, name: site.provision(name, "elsewhere"), "node affinity doesn't match node"),
}


@pytest.mark.parametrize("name", SETBACKS)
def test_a_setback_frees_the_room_at_once(cluster, site, name):
    setback, message = SETBACKS[name]
    here = site(name)
    here.start(name, cpu=1)
    here.selected_node(name)
    cluster.create(here.pod(f"after-{name}", cpu=1))
    cluster.wait_unschedulable(f"after-{name}", containing="1 Insufficient cpu")
    setback(here, name)
    assert cluster.wait_bound(f"after-{name}") == here.nodes[0]
    if message:
        here.wait_for_event(name, message)
        assert cluster.node_of(name) is None


def test_a_pod_is_tried_again_after_provisioning_fails(cluster, site):
    again = site("again", 2)
    again.start("again")
    first = again.selected_node("again")
    cluster.delete("nodes", first)
    again.wait_for_event("again", f'node "{first}" was deleted')
    turn_down(again, "again")
    [other] = set(again.nodes) - {first}
    assert again.selected_node("again") == other
    again.provision("again", other)
    assert cluster.wait_bound("again") == other


def test_a_pod_is_not_bound_where_its_attachment_was_taken_while_it_waited(cluster, site):
    tight = site("tight")
    [only] = tight.nodes
    cluster.create(make.csi_node(only, {make.DRIVER: 1}))
    tight.start("tight")
    tight.selected_node("tight")
    cluster.create(make.claim("rival", of="tight"))
    cluster.create(make.user("rival", "rival", node=only, scheduler="other"))
    # Only a binding over a second after its decision is checked again.
    holds_for(1.2, lambda: not cluster.node_of("tight"))
    tight.provision("tight", only)
    cluster.wait_unschedulable("tight", containing="1 node(s) exceed max volume count")
    cluster.delete("pods", "rival")
    assert cluster.wait_bound("tight") == only


def test_an_ephemeral_claim_is_awaited_and_provisioned(cluster, site):
    brief = site("brief", 2)
    template = {"spec": make.claim("", of="brief")["spec"]}
    cluster.create(brief.pod("brief", {"ephemeral": {"volumeClaimTemplate": template}}))
    chosen = brief.selected_node("brief-v0")
    brief.provision("brief-v0", chosen)
    assert cluster.wait_bound("brief") == chosen


def test_a_volume_taken_behind_its_back_is_not_overwritten(cluster, site, proxy):
    race = site("race", 1, make.NO_PROVISIONER)
    race.stock("contested", race.nodes[0])
    with proxy.hold(VOLUME_WRITES) as fault:
        race.start("loser")
        [write] = fault.wait()
        cluster.create(make.claim("winner", of="race", volumeName="contested"))
        wait_until(lambda: cluster.get(CLAIMS, "winner")["status"]["phase"] == "Bound")
    race.wait_for_event("loser", 'pv "contested" is no longer free for PVC "loser"')
    assert write.status == 409
    assert cluster.get(VOLUMES, "contested")["spec"]["claimRef"]["name"] == "winner"
    race.add_volume("spare", race.nodes[0])
    cluster.wait_bound("loser")
    assert race.volume_of("loser") == "spare"


def test_a_volume_bound_for_a_deleted_pod_goes_to_no_other_claim(cluster, site, proxy):
    stale = site("stale", 1, make.NO_PROVISIONER)
    with proxy.hold(VOLUME_WRITES, times=1) as fault:
        stale.stock("only", stale.nodes[0])
        stale.start("first")
        fault.wait()
        with proxy.silence(VOLUME_WATCH):
            fault.end()
            wait_until(lambda: stale.volume_of("first"))
            cluster.delete("pods", "first")
            stale.start("second")
            wait_until(lambda: 409 in [each.status for each in proxy.calls(Calls("PATCH", "/only$"))])
    cluster.wait_unschedulable("second", containing="didn't find available persistent volumes")
    assert cluster.get(VOLUMES, "only")["spec"]["claimRef"]["name"] == "first"


FAULTS = {
    "lost": lambda proxy, calls: proxy.lose_reply(calls, times=1),
    "dropped": lambda proxy, calls: proxy.drop(calls, times=1),
    "unavailable": lambda proxy, calls: proxy.fail(calls, 503, times=1),
}


@pytest.mark.parametrize("name", FAULTS)
def test_writes_outlast_a_passing_fault(cluster, site, proxy, name):
    here, claims = site(name), (f"{name}-old", f"{name}-new")
    here.stock(name, here.nodes[0])
    with FAULTS[name](proxy, VOLUME_WRITES) as first, FAULTS[name](proxy, CLAIM_WRITES) as second:
        cluster.create_all([make.claim(claims[0], of=name), make.claim(claims[1], "2Gi", name)])
        cluster.create(here.pod(name, *claims))
        selected = here.selected_node(claims[1])
    assert first.hits and second.hits
    here.provision(claims[1], selected, "2Gi")
    assert cluster.wait_bound(name) == selected
    assert here.volume_of(claims[0]) == name
    assert not any("Binding rejected" in each["message"] for each in cluster.events(name))


def test_a_refused_write_is_reported(cluster, site, proxy):
    denied = site("denied")
    with proxy.fail(CLAIM_WRITES, 403):
        denied.start("denied")
        denied.wait_for_event("denied", "Binding rejected: binding volumes: injected fault")
    assert denied.selected_node("denied") == denied.nodes[0]
