"""Each way of logging in, against the real API server, and each way for a kubeconfig to be wrong."""

import asyncio
import base64
import json
import sys

import pytest
from kubernetes.config import incluster_config

from scheduler.kube.client import ApiClient, NotSent
from scheduler.kube.credentials import load_credentials
from scheduler.kube.resources import NODES
from scheduler.model.errors import UserError
from scheduler.sandbox import keys
from tests.support.accounts import edited_kubeconfig
from tests.support.waiting import wait_until


@pytest.fixture
def status_of(background):
    return lambda api: background.run(api.send("GET", NODES.path())).status


def plugin(script):
    version = "client.authentication.k8s.io/v1"
    return {"exec": {"apiVersion": version, "command": sys.executable, "args": ["-S", "-c", script]}}


def issuing(file, **status):
    """A plugin that prints `file`, which this call writes."""
    credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}
    file.write_text(json.dumps(credential))
    return plugin(f"print(open({str(file)!r}).read())")


def test_a_token_file_is_reread_after_a_401(cluster, connect, status_of, tmp_path):
    file = tmp_path / "token"
    file.write_text("revoked\n")
    api = connect(edited_kubeconfig(cluster.kubeconfig, user={"tokenFile": str(file), "token": "ignored"}))
    file.write_text(cluster.plane.token + "\n")
    assert [status_of(api), status_of(api)] == [401, 200]


def test_a_token_file_that_vanishes_leaves_the_old_token(cluster, connect, background, status_of, tmp_path):
    file = tmp_path / "token"
    file.write_text(cluster.plane.token)
    api = connect(edited_kubeconfig(cluster.kubeconfig, user={"tokenFile": str(file)}))
    file.unlink()
    background.run(api.credentials.renew(api.credentials.login()))
    assert status_of(api) == 200


def test_the_service_account_is_used_in_a_pod_and_rotates(cluster, monkeypatch, tmp_path):
    (tmp_path / "token").write_text("revoked")
    (tmp_path / "namespace").write_text("loadline-system")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(cluster.plane.ca_file))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.plane.port))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    credentials = load_credentials(None, None)
    (tmp_path / "token").write_text(cluster.plane.token)

    async def two_calls():
        async with ApiClient(credentials) as api:
            return [(await api.send("GET", NODES.path())).status for _ in range(2)]

    assert asyncio.run(two_calls()) == [401, 200]
    assert credentials.namespace == "loadline-system"


def test_a_plugin_is_run_again_before_its_token_expires(cluster, connect, status_of, tmp_path):
    user = issuing(tmp_path / "out", token="old", expirationTimestamp="2000-01-01T00:00:00Z")
    api = connect(edited_kubeconfig(cluster.kubeconfig, user=user))
    issuing(tmp_path / "out", token=cluster.plane.token)
    wait_until(lambda: api.credentials.login().authorization != "Bearer old")
    assert status_of(api) == 200


def test_a_plugin_that_hangs_holds_up_no_call(cluster, connect, status_of, tmp_path):
    user = issuing(tmp_path / "out", token=cluster.plane.token, expirationTimestamp="2000-01-01T00:00:00Z")
    hang, hanging = tmp_path / "hang", tmp_path / "hanging"
    user["exec"]["args"][-1] += (
        "\nimport os, time\n"
        f"while os.path.exists({str(hang)!r}): open({str(hanging)!r}, 'w'); time.sleep(0.05)"
    )
    api = connect(edited_kubeconfig(cluster.kubeconfig, user=user))
    hang.touch()
    try:
        wait_until(lambda: status_of(api) == 200 and hanging.exists())
        assert status_of(api) == 200
    finally:
        hang.unlink()


def test_client_certificates_from_files_data_and_plugins(start_cluster, connect, background, tmp_path):
    certificate, key = tmp_path / "crt", tmp_path / "key"
    keys.write_serving_certificate(certificate, key)
    cluster = start_cluster(apiserver_flags=[f"--client-ca-file={certificate}"])
    files = {"client-certificate": certificate, "client-key": key}
    for user in (
        {field: str(file) for field, file in files.items()},
        {f"{field}-data": base64.b64encode(file.read_bytes()).decode() for field, file in files.items()},
        issuing(
            tmp_path / "out", clientCertificateData=certificate.read_text(), clientKeyData=key.read_text()
        ),
    ):
        api = connect(edited_kubeconfig(cluster.kubeconfig, user=user))
        assert 'User "loadline-' in background.run(api.send("GET", NODES.path())).message


def test_the_servers_name_is_checked(cluster, connect, status_of):
    def named(name):
        return connect(edited_kubeconfig(cluster.kubeconfig, cluster={"tls-server-name": name}))

    assert status_of(named("localhost")) == 200
    with pytest.raises(NotSent, match=r"not valid for 'other\.test'"):
        status_of(named("other.test"))


def test_calls_go_through_the_proxy_url(cluster, connect, background, status_of):
    asked = []

    async def pipe(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).decode().split()[:2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", cluster.plane.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer), return_exceptions=True)

    server = background.run(asyncio.start_server(tunnel, "127.0.0.1", 0))
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    assert status_of(connect(edited_kubeconfig(cluster.kubeconfig, cluster={"proxy-url": url}))) == 200
    assert asked == [["CONNECT", f"127.0.0.1:{cluster.plane.port}"]]
    background.loop.call_soon_threadsafe(server.close)


def config(name="a", *, user=None, cluster=None, **top):
    document = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": f"ns-{name}"}}],
        "clusters": [{"name": name, "cluster": {"server": "https://127.0.0.1:1", **(cluster or {})}}],
        "users": [{"name": name, "user": {"token": "t"} if user is None else user}],
    }
    return json.dumps(document | top)


def test_kubeconfig_lists_merge_as_in_kubectl(monkeypatch, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(config(name))
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/missing:{tmp_path}/a:{tmp_path}/b")
    assert load_credentials(None, None).namespace == "ns-a"
    assert load_credentials(None, "b").namespace == "ns-b"


def test_an_empty_user_is_anonymous(tmp_path):
    (tmp_path / "config").write_text(config(user={}))
    assert load_credentials(str(tmp_path / "config"), None).login().authorization is None


BROKEN = {
    "empty": ("", "is empty"),
    "not YAML": ("users:\n- token: secret\n  : [", "invalid YAML on line 3"),
    "binary": ("\0\1", "unacceptable character"),
    "a list": ("- 1", "wrong type"),
    "no current context": (config(**{"current-context": ""}), "--context"),
    "unknown context": (config(**{"current-context": "b"}), 'no context "b" (its contexts: a)'),
    "unknown cluster": (config(clusters=[]), 'no cluster "a"'),
    "unknown user": (config(users=[]), 'no user "a"'),
    "token out of place": (config(users=[{"name": "a", "token": "secret"}]), "key user in users[name=a]"),
    "blank field": (config(user={"token": "secret", "client-certificate": None}), "key client-certificate"),
    "no server": (config(cluster={"server": ""}), "has no server"),
    "bad server": (config(cluster={"server": "https://127.0.0.1:port"}), "server must be an http"),
    "SOCKS proxy": (config(cluster={"proxy-url": "socks5://127.0.0.1:1"}), "proxy-url must be an http"),
    "missing authority": (config(cluster={"certificate-authority": "gone.crt"}), "gone.crt"),
    "bad authority": (config(cluster={"certificate-authority-data": "YWJj"}), "certificate authority"),
    "bad certificate": (config(user={"client-certificate-data": "YWJj"}), "client certificate"),
    "missing token file": (config(user={"tokenFile": "gone.token"}), "gone.token"),
    "two-line token": (config(user={"token": "secret\nX: y"}), "line break"),
    "failing plugin": (config(user=plugin("raise SystemExit('please log in')")), "please log in"),
    "missing plugin": (
        config(user={"exec": {"apiVersion": "v1", "command": "./gone"}}),
        "plugin ./gone failed",
    ),
}


@pytest.mark.parametrize(("text", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_kubeconfig_gets_one_line_that_names_the_cause(tmp_path, text, cause):
    (tmp_path / "config").write_text(text)
    with pytest.raises(UserError) as refusal:
        load_credentials(str(tmp_path / "config"), None)
    assert cause in str(refusal.value)
    assert "\n" not in str(refusal.value)
    assert "secret" not in str(refusal.value)


def test_no_kubeconfig_anywhere(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(UserError, match="no kubeconfig: pass --kubeconfig"):
        load_credentials(None, None)
    with pytest.raises(UserError, match="gone: no such file"):
        load_credentials(str(tmp_path / "gone"), None)
