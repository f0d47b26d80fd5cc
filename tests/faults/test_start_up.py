"""A start that cannot work ends with one message that names the cause, and exit status 2."""

import socket

import pytest

from tests.support.accounts import account, rule

ELECT = ("--leader-elect", "--leader-elect-namespace=default")


@pytest.fixture
def refusal(loadline):
    def start(*flags, **options):
        replica = loadline(*flags, ready=False, **options)
        assert replica.wait() == 2, replica.log()
        [message] = [line for line in replica.log().splitlines() if " INFO " not in line]
        return message

    return start


def test_a_missing_or_broken_kubeconfig(refusal, tmp_path):
    assert "config: no such file" in refusal(kubeconfig=tmp_path / "config")
    (tmp_path / "config").write_text("clusters: [")
    assert "line 2: not valid YAML" in refusal(kubeconfig=tmp_path / "config")


def test_an_unknown_context(cluster, refusal):
    assert 'no context "prod"' in refusal("--context=prod")


def test_a_port_in_use(cluster, refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refusal(f"--listen=127.0.0.1:{port}")
    assert str(port) in message and "in use" in message


def test_an_unreachable_server(cluster, refusal):
    server = f"https://127.0.0.1:{cluster.plane.workspace.reserve_port()}"
    message = refusal(*ELECT, kubeconfig=cluster.plane.write_kubeconfig(server=server))
    assert server in message and "connection refused" in message


def test_rejected_credentials(cluster, refusal):
    assert "rejected the credentials" in refusal(
        *ELECT, kubeconfig=cluster.plane.write_kubeconfig(token="wrong")
    )


@pytest.mark.parametrize(
    ("verbs", "cause"),
    [
        ("get watch create update patch delete", "list"),
        ("get list create update patch delete", "watch"),
        ("get list watch update patch delete", "create"),
    ],
    ids=["list", "watch", "create bindings"],
)
def test_a_missing_permission(cluster, refusal, verbs, cause):
    message = refusal(
        kubeconfig=cluster.plane.write_kubeconfig(token=account(cluster, "limited", rule(verbs)))
    )
    assert "permission" in message and cause in message


def test_a_lease_that_cannot_be_had(cluster, refusal):
    assert 'namespaces "gone" not found' in refusal("--leader-elect", "--leader-elect-namespace=gone")
    token = account(cluster, "limited", rule("get list watch create patch delete"))
    message = refusal(*ELECT, kubeconfig=cluster.plane.write_kubeconfig(token=token))
    assert "update" in message and "leases" in message
