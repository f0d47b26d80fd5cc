"""The faults that the soak draws from. Each returns once it is over."""

import signal
import time

from tests.deploy.installation import NAMESPACE
from tests.faults import rival
from tests.faults.churn import COMING_AND_GOING
from tests.faults.scenery import election, is_leading
from tests.server.guard.installed import SECRET, Installed, works
from tests.support.accounts import edited_kubeconfig
from tests.support.devices import GATES
from tests.support.loadline import Loadline
from tests.support.proxy import (
    BINDINGS,
    EVERYTHING,
    LATER_PAGES,
    LEASE,
    POD_READS,
    POD_WATCH,
    WATCHES,
    Calls,
    Proxy,
)
from tests.support.service import Service
from tests.support.waiting import wait_until

_FLAGS = (*election(7, 6, NAMESPACE), "--watch-timeout=4s", "--audit-period=10s")
CLAIM_WRITES = Calls("PATCH", "/resourceclaims/")
CLAIM_WATCH = Calls("GET", "/resourceclaims$", watch=True)


class Stage:
    """Two replicas behind one proxy, installed as shipped, and kube-scheduler beside them.

    `survivor` is never killed, so that its memory can be judged.
    """

    def __init__(self, cluster, *, devices=False):
        self.cluster, workspace = cluster, cluster.plane.workspace
        self.proxy = Proxy(cluster.plane)
        self.proxy.page_size = 200
        self.installed = Installed(
            cluster, lambda *flags, kubeconfig, ready: Loadline(workspace, kubeconfig, *flags).wait_ready()
        )
        self._extender = Service("127.0.0.1", workspace.reserve_port())
        self.token_file = cluster.plane.folder / "token"
        self.token_file.write_text(self.installed.token)
        self._kubeconfig = edited_kubeconfig(self.proxy.kubeconfig, user={"tokenFile": str(self.token_file)})
        self.survivor = self.start()
        wait_until(lambda: works(self.survivor) and works(self.survivor, "fence"))
        self.other = self.start()
        self.kube_scheduler = cluster.plane.start_kube_scheduler(
            rival.configuration(self._extender.address), flags=[GATES] * devices
        )

    @property
    def replicas(self):
        return self.survivor, self.other

    def start(self):
        replica = self.installed.start(*_FLAGS, kubeconfig=self._kubeconfig)
        self._extender.endpoints = [*self._extender.endpoints, replica.port]
        return replica

    def give_the_lead_back(self):
        """So that it is the survivor that does the work."""
        if is_leading(self.other):
            self.replace_the_other(signal.SIGTERM)

    def replace_the_other(self, ending):
        self.assert_clean(self.other)
        self.other.signal(ending)
        self.other.wait()
        wait_until(lambda: is_leading(self.survivor), "the survivor to lead", interval=0.25)
        self.other = self.start()

    def assert_clean(self, replica):
        assert replica.metric("loadline_cache_drift_total") == 0, replica.log()[-5000:]
        assert "Traceback (most recent call last)" not in replica.log(), replica.log()[-5000:]

    def close(self):
        for replica in self.replicas:
            replica.kill()
        self.kube_scheduler.kill()
        for server in (self.proxy, self.installed, self._extender):
            server.close()


def freeze_the_leader_and_kill_the_next(stage, chance):
    stage.survivor.signal(signal.SIGSTOP)
    wait_until(lambda: is_leading(stage.other), interval=0.25)
    time.sleep(chance.uniform(0, 1))
    stage.survivor.signal(signal.SIGCONT)
    time.sleep(chance.uniform(0.5, 2))
    stage.replace_the_other(chance.choice([signal.SIGKILL, signal.SIGTERM]))


def kill_the_api_server(stage, chance):
    stage.cluster.plane.restart_apiserver()


def cut_the_lease_off(stage, chance):
    with stage.proxy.drop(LEASE):
        time.sleep(chance.uniform(3, 8))


def end_a_watch_gap_in_410(stage, chance):
    with stage.proxy.drop(POD_READS):
        stage.proxy.cut(POD_WATCH)
        time.sleep(chance.uniform(0.2, 1.5))
        stage.proxy.expire(POD_WATCH, times=2)
        stage.proxy.fail(LATER_PAGES, 410, times=2)


def silence_the_watches(stage, chance):
    with stage.proxy.silence(WATCHES):
        time.sleep(chance.uniform(3, 7))


def lose_binding_replies(stage, chance):
    with stage.proxy.lose_reply(BINDINGS, chance.choice([None, 500, 504]), chance=0.3):
        time.sleep(2)


def let_cut_bindings_land_late(stage, chance):
    with stage.proxy.hold(BINDINGS, cut=True, chance=0.2):
        time.sleep(2)


def delay_bindings(stage, chance):
    with stage.proxy.delay(BINDINGS, chance.uniform(0.1, 1), chance=0.1):
        time.sleep(2)


def deny_bindings(stage, chance):
    with stage.proxy.fail(BINDINGS, 403, chance=0.2):
        time.sleep(1)


def answer_429_and_5xx(stage, chance):
    with stage.proxy.fail(EVERYTHING, chance.choice([429, 500, 503]), retry_after=1, chance=0.5):
        time.sleep(chance.uniform(0.5, 2))


def cut_every_connection(stage, chance):
    stage.proxy.cut()


def remake_a_full_node(stage, chance):
    node = chance.choice(
        [each for each in stage.cluster.list("nodes") if each["metadata"]["name"] not in COMING_AND_GOING]
    )
    name, labels = node["metadata"]["name"], node["metadata"]["labels"]
    stage.cluster.delete("nodes", name)
    time.sleep(chance.uniform(0, 0.5))
    stage.cluster.create(
        node | {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}
    )


def rotate_the_token(stage, chance):
    old, draft = stage.token_file.read_text(), stage.token_file.with_suffix(".new")
    draft.write_text(stage.cluster.service_account_token("loadline", NAMESPACE))
    draft.replace(stage.token_file)
    stage.proxy.fail(Calls(token=old), 401)


def cut_the_guard_off(stage, chance):
    stage.installed.route_to()
    time.sleep(chance.uniform(1, 3))
    stage.installed.route_to(*stage.replicas)


def delete_the_certificate(stage, chance):
    stage.cluster.delete("Secret", SECRET, NAMESPACE)
    wait_until(lambda: stage.cluster.find("Secret", SECRET, NAMESPACE), "a new certificate")


def lose_claim_replies(stage, chance):
    with stage.proxy.lose_reply(CLAIM_WRITES, chance.choice([None, 500, 504]), chance=0.3):
        time.sleep(2)


def let_cut_claim_writes_land_late(stage, chance):
    with stage.proxy.hold(CLAIM_WRITES, cut=True, chance=0.3):
        time.sleep(chance.uniform(2, 4))


def deny_claim_writes(stage, chance):
    with stage.proxy.fail(CLAIM_WRITES, 403, chance=0.3):
        time.sleep(2)


def silence_the_claims_watch(stage, chance):
    with stage.proxy.silence(CLAIM_WATCH):
        time.sleep(chance.uniform(1, 4))


DEVICE_FAULTS = [
    lose_claim_replies,
    let_cut_claim_writes_land_late,
    deny_claim_writes,
    silence_the_claims_watch,
]
FAULTS = [
    freeze_the_leader_and_kill_the_next,
    kill_the_api_server,
    cut_the_lease_off,
    end_a_watch_gap_in_410,
    silence_the_watches,
    lose_binding_replies,
    let_cut_bindings_land_late,
    delay_bindings,
    deny_bindings,
    answer_429_and_5xx,
    cut_every_connection,
    remake_a_full_node,
    rotate_the_token,
    cut_the_guard_off,
    delete_the_certificate,
]
