"""The routes over HTTP, called by hand: bad input, access, and certificates."""

import json
import os
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse

import pytest
import urllib3
from click.testing import CliRunner

from scheduler.cli.commands.run.command import command
from scheduler.model.errors import UserError
from scheduler.server.extender.wire import MAX_BODY_BYTES
from tests.server.extender.certificates import CLIENT, SERVER, SERVICE, Authority
from tests.support.objects import node, pod, policy
from tests.support.waiting import wait_until

CALL = {
    "pod": {"spec": {"containers": [{"resources": {"limits": {"cpu": "1"}}}]}},
    "nodenames": ["n", "ghost"],
}
VERBS = ("/filter", "/prioritize", "/preempt", "/bind")


def started_by_hand(replica, *headers):
    connection = socket.create_connection(("127.0.0.1", replica.port), timeout=60)
    connection.sendall("\r\n".join(["POST /filter HTTP/1.1", "Host: loadline", *headers, "", ""]).encode())
    return connection


def reply_on(connection):
    with connection:
        reply = HTTPResponse(connection)
        reply.begin()
        return reply.status, reply.read().decode()


def test_bad_calls_are_refused_while_scheduling_goes_on(cluster, loadline):
    cluster.create(node("n"))
    replica = loadline()

    def post(path, **options):
        reply = replica.request("POST", path, **options)
        return reply.status, reply.json()["Error"]

    stalled = started_by_hand(replica, "Content-Length: 1000")
    started_by_hand(replica, "Content-Length: 1000").close()
    assert post("/bind", json={}) == (404, "/bind is off: start Loadline with --extender-bind")
    assert post("/filter", body=b'{"Pod":' + b"[" * 10**6) == (400, "the body is nested too deeply")
    assert post("/prioritize", body=b"{")[0] == post("/preempt", json=CALL)[0] == 400
    assert post("/filter", json=CALL, headers={"Origin": "https://page.example"})[0] == 403
    assert post("/filter", body=b"not gzip", headers={"Content-Encoding": "gzip"})[0] == 415
    status, text = reply_on(started_by_hand(replica, f"Content-Length: {MAX_BODY_BYTES + 1}"))
    assert status == 413 and "larger than 128 MiB" in text
    assert post("/filter", body=(b" " * 2**20 for _ in range(129)))[0] == 413
    assert reply_on(started_by_hand(replica, "Content-Length: many"))[0] == 400

    cluster.create(pod("own"))
    assert cluster.wait_bound("own") == "n"
    stalled.close()
    reply = replica.request("POST", "/filter", json=CALL).json()
    assert (reply["NodeNames"], list(reply["FailedAndUnresolvableNodes"])) == (["n"], ["ghost"])

    oversized = CALL | {"pod": {"spec": {"tolerations": [{}] * 20_000}}}
    reply = replica.request("POST", "/filter", json=oversized).json()
    assert reply["NodeNames"] == [] and "reads no pod" in reply["FailedAndUnresolvableNodes"]["n"]

    images = [{"names": [f"registry.example/team/app@sha256:{number:0128}"] * 2} for number in range(50)]
    whole = [node(name, status={"images": images}) for name in ("n", *map(str, range(4999)))]
    reply = replica.request("POST", "/filter", json={"Pod": CALL["pod"], "Nodes": {"items": whole}}).json()
    assert (reply["Nodes"]["items"], len(reply["FailedAndUnresolvableNodes"])) == (whole[:1], 4999)
    # A reply this large is written in pieces.
    whole[0]["metadata"]["annotations"] = {"large": "0123456789" * 2**19}
    reply = replica.request(
        "POST", "/filter", json={"Pod": CALL["pod"], "Nodes": {"items": whole[:2]}}
    ).json()
    assert reply["Nodes"]["items"] == whole[:1]


def test_concurrent_binds_stop_at_the_cap(cluster, loadline, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(policy(nodePools=[{"name": "all", "podsPerCore": 2}])))
    cluster.create(node("n"))
    replica = loadline("--extender-bind", f"--policy={tmp_path / 'policy.json'}")

    def bind(name, uid, node_name="n"):
        call = {"PodName": name, "PodNamespace": "default", "PodUID": uid, "Node": node_name}
        return replica.request("POST", "/bind", json=call).json()["Error"]

    def create_and_bind(number):
        return bind(f"p{number}", cluster.create(pod(f"p{number}", scheduler="other"))["metadata"]["uid"])

    cluster.create(pod("remade", scheduler="other"))
    assert "does not have the UID" in bind("remade", "former")
    with ThreadPoolExecutor(10) as pool:
        errors = list(pool.map(create_and_bind, range(30)))
    assert [error for error in errors if "pods per core" not in error] == [""] * 8
    bound = {name for name, placed in cluster.placements().items() if placed}
    assert bound == {f"p{number}" for number, error in enumerate(errors) if not error}

    # Either node has room for one pod, so the second call has no answer until the first pod's node is known.
    cluster.create_all([node("a", cpu="500m"), node("b", cpu="500m")])
    first, second = cluster.create_all(pod(name, scheduler="other") for name in ("first", "second"))

    def passing(wanted):
        return replica.request("POST", "/filter", json={"Pod": wanted, "NodeNames": ["a", "b"]}).json()[
            "NodeNames"
        ]

    wait_until(lambda: passing(first) == ["a", "b"])
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(passing, second)
        assert bind("first", first["metadata"]["uid"], "a") == ""
        assert answer.result() == ["b"]


def test_off_loopback_the_routes_are_shut_unless_opened(cluster, loadline):
    def off_loopback(*flags):
        port = cluster.plane.workspace.reserve_port()
        replica = loadline(f"--listen=0.0.0.0:{port}", *flags, ready=False)
        replica.url = f"http://127.0.0.1:{port}"
        return replica

    shut, opened = off_loopback("--extender-bind"), off_loopback("--extender-allow-anonymous")
    assert shut.wait_ready().status("/metrics") == 200
    for verb in VERBS:
        reply = shut.request("POST", verb, json=CALL)
        assert reply.status == 403
        assert all(
            flag in reply.json()["Error"] for flag in ("--client-ca-file", "--extender-allow-anonymous")
        )
    assert opened.wait_ready().request("POST", "/filter", json=CALL).status == 200


def tls_flags(folder):
    return [
        f"--tls-cert-file={folder / 'tls.crt'}",
        f"--tls-private-key-file={folder / 'tls.key'}",
        f"--client-ca-file={folder / 'ca.crt'}",
    ]


def status_for(replica, context, path="/filter", **options):
    """On a new connection. None if the handshake fails."""
    with urllib3.PoolManager(ssl_context=context, retries=False, timeout=30) as pool:
        try:
            return pool.request("POST", replica.url + path, json=CALL, **options).status
        except (urllib3.exceptions.HTTPError, ssl.SSLError):
            return None


def test_client_certificates_and_their_rotation_on_a_leader_and_a_standby(cluster, loadline, tmp_path):
    old, new, secret = Authority(tmp_path / "old"), Authority(tmp_path / "new"), tmp_path / "secret"
    old.issue("stranger", "someone-else", [CLIENT])
    secret.symlink_to(old.folder)
    flags = [*tls_flags(secret), "--client-name=system:kube-scheduler", "--leader-elect", "--extender-bind"]
    leader = loadline(*flags, tls=old.calling())
    wait_until(lambda: "Leading" in leader.log())
    standby = loadline(*flags, tls=old.calling())
    for replica in (leader, standby):
        assert replica.status("/metrics") == 200
        assert [status_for(replica, old.calling(), verb) for verb in VERBS] == [401] * 4
        assert status_for(replica, old.calling(), headers={"Loadline-Forwarded": "true"}) == 401
        assert status_for(replica, old.calling("stranger")) == 403
        assert status_for(replica, new.calling("client", trusting=old)) is None
        assert status_for(replica, old.calling("client")) == 200
    assert standby.metric("loadline_extender_forwarded_requests_total") == 1
    assert status_for(standby, old.calling("client"), headers={"Loadline-Forwarded": "true"}) == 503

    (old.folder / "tls.key").write_text("half written")
    wait_until(lambda: status_for(leader, old.calling("client")) and "Keeping the old" in leader.log())
    assert status_for(standby, old.calling("client")) == 200

    # As the kubelet updates a Secret.
    (tmp_path / "next").symlink_to(new.folder)
    os.replace(tmp_path / "next", secret)
    for replica in (leader, standby):
        wait_until(lambda replica=replica: status_for(replica, new.calling("client")) == 200, "the rotation")
        assert status_for(replica, old.calling("client", trusting=new)) is None
    assert leader.request("POST", "/filter", json=CALL).headers["Connection"] == "close"


def spoil(name, text):
    return lambda authority: (authority.folder / name).write_text(text)


UNUSABLE = {
    "no such file": (lambda authority: (authority.folder / "tls.key").unlink(), "cannot read .*tls.key"),
    "not PEM": (spoil("tls.crt", "\N{EM DASH}"), "must be PEM"),
    "another key": (
        lambda each: os.replace(each.folder / "client.key", each.folder / "tls.key"),
        "belong together",
    ),
    "an empty authority": (spoil("ca.crt", ""), "holds no PEM certificate"),
    "for servers only": (
        lambda each: each.issue("tls", "loadline", [SERVER], host=SERVICE),
        "client authentication",
    ),
    "expired": (lambda each: each.issue("tls", "loadline", [SERVER, CLIENT], days=-1), "has expired"),
}


def refusal_of(*flags):
    error = CliRunner().invoke(command, [f"--kubeconfig={os.devnull}", *flags]).exception
    assert isinstance(error, UserError), error
    raise error


@pytest.mark.parametrize(("damage", "cause"), UNUSABLE.values(), ids=UNUSABLE)
def test_unusable_certificates_stop_the_start(tmp_path, damage, cause):
    damage(Authority(tmp_path))
    with pytest.raises(UserError, match=cause):
        refusal_of("--leader-elect", *tls_flags(tmp_path))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--tls-cert-file=c", "given together"),
        ("--client-ca-file=a", "needs --tls-cert-file"),
        ("--client-name=n", "needs --client-ca-file"),
        ("--client-ca-file=", "cannot be empty"),
        (
            "--tls-cert-file=c --tls-private-key-file=k --client-ca-file=a --extender-allow-anonymous",
            "contradict",
        ),
    ],
)
def test_flags_that_do_not_go_together(flags, cause):
    with pytest.raises(UserError, match=cause):
        refusal_of(*flags.split())
