"""The guard's certificate, against the real API server as its only judge."""

import itertools
import socket
import ssl
from base64 import b64decode, b64encode
from datetime import timedelta

from cryptography import x509

from scheduler.server import key_pair
from tests.deploy.installation import MANIFESTS, NAMESPACE
from tests.server.guard.installed import ENFORCED, HOST, SECRET, refusal, works
from tests.support.objects import namespace, node, theirs
from tests.support.waiting import wait_until


def stored(cluster):
    secret = cluster.find("Secret", SECRET, NAMESPACE)
    return secret and b64decode(secret["data"]["tls.crt"])


def served(replica):
    anything = ssl.create_default_context()
    anything.check_hostname, anything.verify_mode = False, ssl.CERT_NONE
    with anything.wrap_socket(socket.create_connection(("127.0.0.1", replica.admission_port))) as connection:
        return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True)).encode()


def test_replicas_that_start_at_once_agree_and_another_apply_changes_nothing(cluster, installed):
    replicas = [installed.start(ready=False) for _ in range(2)]
    assert {served(each.wait_ready()) for each in replicas} == {stored(cluster)} == installed.bundles()
    wait_until(lambda: any(map(works, replicas)))
    for each in replicas:
        each.kill()
    for flags in ([], ["--server-side", "--force-conflicts"]):
        cluster.kubectl("apply", "-k", MANIFESTS, *flags)
        assert installed.bundles() == {stored(cluster)}


def test_no_call_is_lost_whatever_happens_to_the_secret(cluster, installed, monkeypatch):
    def store(lifetime=timedelta(days=9), host=HOST, **damage):
        monkeypatch.setattr(key_pair, "_LIFETIME", lifetime)
        pair = key_pair.KeyPair.make(x509.DNSName(host))
        data = {"tls.crt": pair.certificate, "tls.key": pair.key} | damage
        cluster.patch(
            "Secret", SECRET, {"data": {k: b64encode(v).decode() for k, v in data.items()}}, NAMESPACE
        )
        return data["tls.crt"]

    def has_healed(*old):
        # Each call makes a new connection, in a namespace where one that fails is refused.
        installed.route_to(next(turns))
        assert refusal(cluster, "p", "n", "strict", dryRun="All") is None
        return {served(each) for each in replicas} == {stored(cluster)} - set(old)

    cluster.create_all([node("n"), namespace("strict", ENFORCED), theirs("p", namespace="strict")])
    replicas = [installed.leader(), installed.start()]
    turns = itertools.cycle(replicas)
    mishaps = {
        "deleted": lambda: cluster.delete("Secret", SECRET, NAMESPACE),
        "due for renewal": lambda: store(timedelta(minutes=10)),
        "expired": lambda: store(timedelta(minutes=-10)),
    }
    for name, mishap in mishaps.items():
        old = stored(cluster), mishap()
        wait_until(lambda old=old: has_healed(*old), f"a new certificate after one that was {name}")

    odd_version = bytearray(ssl.PEM_cert_to_DER_cert(stored(cluster).decode()))
    odd_version[12] ^= 4
    unreadable = [{"tls.crt": text} for text in (b"\xff", ssl.DER_cert_to_PEM_cert(odd_version).encode())]
    for damage in ({"host": "other.svc"}, {"tls.key": b"no key"}, *unreadable):
        damaged = store(**damage)
        wait_until(lambda damaged=damaged: stored(cluster) != damaged, str(damage))
        has_healed()

    junk = b64encode(b"-----BEGIN CERTIFICATE-----\nabcd\n-----END CERTIFICATE-----").decode()
    change = {"webhooks": [{"name": "enforced.guard.loadline.dev", "clientConfig": {"caBundle": junk}}]}
    cluster.patch("ValidatingWebhookConfiguration", "loadline", change, strategy="strategic-merge")
    wait_until(lambda: len(installed.bundles()) == 1, "the bundle to be written again")
    wait_until(lambda: refusal(cluster, "p", "n", "strict", dryRun="All") is None)
