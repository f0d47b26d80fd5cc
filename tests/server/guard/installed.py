"""The shipped manifests in a sandbox, with replicas that run as the Deployment has them."""

import ssl
from base64 import b64decode

import urllib3

from scheduler.sandbox.api import ApiError
from tests.deploy.installation import NAMESPACE, install, shipped_flags
from tests.support.objects import policy
from tests.support.service import Service
from tests.support.waiting import wait_until

SERVICE, SECRET = "loadline-guard", "loadline-guard-tls"
HOST = f"{SERVICE}.{NAMESPACE}.svc"
LIMITS = policy(nodePools=[{"name": "general", "maxLimitRatio": {"memory": 1}}])
ENFORCED = {"loadline.dev/enforce": "true"}
STOCK_RATE = {"clientConnection": {"qps": 50, "burst": 100}}


def service_address(cluster):
    spec = cluster.get("Service", SERVICE, NAMESPACE)["spec"]
    return spec["clusterIP"], spec["ports"][0]["port"]


class Installed:
    """`start_replica` takes flags, `kubeconfig` and `ready`, as the `loadline` fixture does."""

    def __init__(self, cluster, start_replica):
        install(cluster)
        self.cluster, self._start_replica, self._flags = cluster, start_replica, shipped_flags()
        self.token = cluster.service_account_token("loadline", NAMESPACE)
        self.service = Service(*service_address(cluster))

    def close(self):
        self.service.close()

    def start(self, *flags, server="", kubeconfig=None, ready=True):
        port = self.cluster.plane.workspace.reserve_port()
        kubeconfig = kubeconfig or self.cluster.plane.write_kubeconfig(token=self.token, server=server)
        flags = [*self._flags, f"--admission-listen=127.0.0.1:{port}", *flags]
        replica = self._start_replica(*flags, kubeconfig=kubeconfig, ready=ready)
        replica.admission_port = port
        self.service.endpoints = [*self.service.endpoints, port]
        return replica

    def leader(self, *flags, **options):
        replica = self.start(*flags, **options)
        wait_until(lambda: works(replica), lambda: f"the guard to work: {replica.log()}")
        return replica

    def route_to(self, *replicas):
        self.service.route_to(*(each.admission_port for each in replicas))

    def bundles(self):
        webhooks = self.cluster.get("ValidatingWebhookConfiguration", "loadline")["webhooks"]
        return {b64decode(each["clientConfig"].get("caBundle", "")) for each in webhooks}

    def call(self, replica, path, **options):
        """As anyone in the cluster could."""
        [bundle] = self.bundles()
        trust = ssl.create_default_context(cadata=bundle.decode())
        with urllib3.HTTPSConnectionPool(
            "127.0.0.1",
            replica.admission_port,
            ssl_context=trust,
            server_hostname=HOST,
            retries=False,
            timeout=30,
        ) as pool:
            return pool.request("POST", path, **options)


def works(replica, part="webhook"):
    return replica.metric("loadline_guard_working", part=part) == 1


def reviews(replica, result):
    return replica.metric("loadline_guard_reviews_total", result=result)


def refusal(cluster, name, node, namespace="default", **query):
    """Binds as a scheduler does. Gives why the API server would not, or None."""
    metadata = {"name": name, "uid": cluster.get("pods", name, namespace)["metadata"]["uid"]}
    binding = {"metadata": metadata, "target": {"name": node}}
    try:
        cluster.send("POST", cluster.path("pods", f"{name}/binding", namespace), binding, **query)
    except ApiError as error:
        return str(error)
    return None


def review(name, node, uid="", namespace="default"):
    binding = {"metadata": {"name": name, "uid": uid}, "target": {"name": node}}
    return {"request": {"uid": "review", "namespace": namespace, "object": binding}}
