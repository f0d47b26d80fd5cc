"""Each way of logging in, against the real API server, and credentials that change."""

import asyncio
import base64
import json
import shutil
from types import SimpleNamespace

import pytest

from scheduler.kube.client import ApiClient, NotSent
from scheduler.kube.connection import source
from scheduler.kube.connection.credentials import load_credentials
from scheduler.kube.connection.target import Target
from scheduler.kube.resources import NODES
from scheduler.sandbox import keys
from tests.deploy.installation import POLICY_CRD
from tests.deploy.running_operator import running_operator
from tests.kube.connection.mocks import FAR_HOST, config, credential, plugin
from tests.support.accounts import account, edited_kubeconfig, rule
from tests.support.objects import node, pod, policy
from tests.support.waiting import wait_until


@pytest.fixture
def status_of(background):
    return lambda api: background.run(api.send("GET", NODES.path())).status


def issuing(file, **status):
    """A plugin that prints `file`, which this call writes."""
    file.write_text(credential(**status))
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
    shutil.copy(cluster.plane.ca_file, tmp_path / "ca.crt")
    monkeypatch.setattr(source, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.plane.port))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("KUBECONFIG", raising=False)
    credentials = load_credentials(Target())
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


def test_kubectl_renews_an_id_token_in_the_kubeconfig(background, monkeypatch, tmp_path):
    def save(expiry):
        token = f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': expiry}).encode()).decode()}.e30"
        provider = {"name": "oidc", "config": {"id-token": token}}
        (tmp_path / "config").write_text(config(user={"auth-provider": provider}))
        return f"Bearer {token}"

    save(2**32)
    credentials = load_credentials(Target(str(tmp_path / "config")))
    renewed = save(2**34)
    monkeypatch.setattr(source, "time", SimpleNamespace(time=lambda: 2**33))
    assert background.run(credentials.renew(credentials.login())).authorization == renewed


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_operator_impersonates_and_takes_the_proxy(cluster, tunnel, caplog, scheme):
    cluster.install_crd(POLICY_CRD)
    cluster.create(policy())
    account(cluster, "reader", rule("get list watch"))
    reader = "system:serviceaccount:default:reader"
    kubeconfig = edited_kubeconfig(
        cluster.kubeconfig,
        user={"token": cluster.plane.token, "as": reader},
        cluster={
            "server": f"https://{FAR_HOST}:{cluster.plane.port}",
            "tls-server-name": "localhost",
            "proxy-url": f"{scheme}://u:p@{tunnel.address}",
        },
    )
    # It writes only what kopf has shown it, so both clients got through.
    with running_operator(kubeconfig):
        wait_until(lambda: f'User "{reader}" cannot patch' in caplog.text)
        cluster.patch("ClusterRole", "reader", {"rules": [rule("get list")]})
    assert all(each[-1] in (b"p", b"u:p") for each in tunnel.asked)
    assert "status" not in cluster.get("SchedulingPolicy", "loadline")
    with running_operator(kubeconfig):
        wait_until(lambda: f'User "{reader}" cannot watch' in caplog.text)


def test_a_context_that_impersonation_makes_read_only_binds_nothing(cluster, loadline):
    cluster.create_all([node("n"), pod("p")])
    account(cluster, "reader", rule("get list watch"))
    instance = loadline("--as=system:serviceaccount:default:reader", "--as-group=staff", ready=False)
    assert instance.wait() == 2
    assert "pods/binding" in instance.log()
    assert "nodeName" not in cluster.get("Pod", "p")["spec"]
