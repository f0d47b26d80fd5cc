"""How kubeconfigs are found and merged, and each way for one to be wrong."""

import base64
import json
import os
import pty
import subprocess
import sys

import pytest
import yaml
from yarl import URL

from scheduler.kube.connection.credentials import load_credentials
from scheduler.kube.connection.proxies import proxy_for
from scheduler.kube.connection.target import Target
from scheduler.model.errors import UserError
from tests.kube.connection.mocks import config, credential, plugin


@pytest.fixture
def load(tmp_path):
    def run(content, **flags):
        (tmp_path / "config").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_credentials(Target(str(tmp_path / "config"), **flags))

    return run


def test_kubeconfig_lists_merge_as_in_kubectl(monkeypatch, tmp_path):
    later = config("b", users=[{"name": name, "user": {"token": "late", "as": "x"}} for name in "ab"])
    for name, text in {"empty": "", "comment": "# none\n", "a": config("a"), "b": later}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", "missing:empty::comment:a:b")
    first, second = load_credentials(Target()), load_credentials(Target(context="b"))
    assert (first.namespace, first.login().authorization) == ("ns-a", "Bearer t")
    assert (second.namespace, second.login().authorization) == ("ns-b", "Bearer late")
    assert [("Impersonate-User", "x") in each.headers for each in (first, second)] == [False, True]


AS_YAML = yaml.safe_dump(json.loads(config()))
SAVED = {
    "byte-order mark": AS_YAML.encode("utf-8-sig"),
    "UTF-16 from PowerShell": AS_YAML.replace("\n", "\r\n").encode("utf-16"),
    "JSON with tabs": json.dumps(json.loads(config()), indent="\t"),
    "a stray namespace": config(
        contexts=[{"name": "a", "context": {"cluster": "a", "user": "a"}, "namespace": "x"}]
    ),
    "a repeated key": f"current-context: b\n{AS_YAML}",
    "a broken user that is not used": config(
        users=[{"name": "a", "user": {"token": "t"}}, {"user": {"x": 1}}, {}]
    ),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_kubeconfig_as_users_save_it(load, content):
    assert load(content).login().authorization == "Bearer t"


def test_an_empty_user_is_anonymous(load):
    assert load(config(user={})).login().authorization is None


EXPIRED = {"auth-provider": {"name": "oidc", "config": {"id-token": "secret.eyJleHAiOjF9.secret"}}}
BROKEN = {
    "empty": ("", "is empty"),
    "not YAML": ("users:\n- token: secret\n  : [", "line 3: not valid YAML"),
    "a password taken for an alias": ("users:\n- user: {password: *secret}", "line 2: an alias"),
    "a password taken for a number": ("users:\n- user: {password: !!int secret}", "line 2: cannot read"),
    "binary": ("\0\1", "not UTF-8 text"),
    "too deep": ("[" * 200 + "]" * 200, "limit of 100 levels"),
    "a list": ("- secret", "Expected `object`, got `array`"),
    "no current context": (config(**{"current-context": ""}), "--context"),
    "unknown context": (config(**{"current-context": "b"}), 'no context "b" (its contexts: a)'),
    "unknown cluster": (config(clusters=[]), 'no cluster "a"'),
    "unknown user": (config(users=[]), 'no user "a"'),
    "two users of one name": (config(users=[{"name": "a"}] * 2), 'two users named "a"'),
    "token out of place": (
        config(users=[{"name": "a", "token": "secret"}]),
        "`token`, which counts only inside",
    ),
    "impersonation in the context": (
        config(contexts=[{"name": "a", "context": {"cluster": "a", "user": "a", "as": "x"}}]),
        "`as`, which counts only inside",
    ),
    "misspelt impersonation": (config(user={"token": "secret", "as-user": "x"}), "unknown field `as-user`"),
    "groups as text": (config(user={"as": "x", "as-groups": "secret"}), "as-groups"),
    "expired id-token": (config(user=EXPIRED), "Any call by kubectl renews it"),
    "no server": (config(cluster={"server": ""}), "has no server"),
    "bad server": (config(cluster={"server": "https://127.0.0.1:port"}), "server must be an http"),
    "password in the server": (config(cluster={"server": "https://u:secret@127.0.0.1:1"}), "holds an @"),
    "proxy's password with a slash": (
        config(cluster={"proxy-url": "http://secret:1/2@127.0.0.1"}),
        "proxy-url",
    ),
    "missing authority": (config(cluster={"certificate-authority": "gone.crt"}), "gone.crt"),
    "bad authority": (config(cluster={"certificate-authority-data": "YWJj"}), "certificate authority"),
    "bad certificate": (
        config(user={"client-certificate-data": "YWJj", "client-key-data": "secret12"}),
        "cannot load the client certificate",
    ),
    "missing token file": (config(user={"tokenFile": "gone.token"}), "gone.token"),
    "two-line token": (config(user={"token": "secret\nX: y"}), "line break"),
    "failing plugin": (config(user=plugin("raise SystemExit(3) # secret")), "exited with status 3"),
    "plugin that prints a bare token": (config(user=plugin("print('secret')")), "printed no ExecCredential"),
    "plugin that gives nothing": (config(user=plugin(f"print({credential()!r})")), "neither a token"),
}


@pytest.mark.parametrize(("text", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_kubeconfig_gets_one_line_that_names_the_cause(load, text, cause):
    with pytest.raises(UserError) as refusal:
        load(text)
    assert cause in str(refusal.value)
    assert "\n" not in str(refusal.value)
    assert "secret" not in str(refusal.value)


def test_an_unset_variable_after_as_is_no_way_to_full_rights(load):
    with pytest.raises(UserError, match="cannot be empty"):
        load(config(), as_user="")


@pytest.mark.parametrize("text", [AS_YAML, config(), base64.b64encode(config().encode()).decode()])
def test_a_kubeconfigs_text_in_place_of_its_path_is_not_quoted(monkeypatch, text):
    monkeypatch.setenv("KUBECONFIG", text)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(UserError, match=r"^there is no such kubeconfig\. .* not a file's text$"):
        load_credentials(Target())


def test_no_kubeconfig_anywhere(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(UserError, match="no kubeconfig: pass --kubeconfig"):
        load_credentials(Target())
    with pytest.raises(UserError, match="gone: no such file"):
        load_credentials(Target(str(tmp_path / "gone")))


@pytest.mark.parametrize(("mode", "heard"), [("IfAvailable", "1234"), ("Always", "1234"), ("Never", "")])
def test_a_plugin_prompts_on_the_terminal_and_its_failure_is_told(tmp_path, mode, heard):
    script = (
        "import sys; print('Enter the code', file=sys.stderr); sys.exit(f'<{sys.stdin.readline().strip()}>')"
    )
    (tmp_path / "config").write_text(config(user=plugin(script, interactiveMode=mode)))
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "scheduler", "nodes", "--kubeconfig", tmp_path / "config"]
    with subprocess.Popen(command, stdin=theirs, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline() == "Enter the code\n"
        os.write(ours, b"1234\n")
        rest = process.stderr.read().splitlines()
    os.close(ours)
    os.close(theirs)
    assert rest == [
        f"<{heard}>",
        f"Error: the credential plugin {sys.executable} failed: it exited with status 1",
    ]


NO_PROXY = [
    ("*", "api.example.test", True),
    ("example.test", "example.test", True),
    ("other.test, Example.TEST", "api.example.test", True),
    ("ample.test", "example.test", False),
    (".example.test", "api.example.test", True),
    (".example.test", "example.test", False),
    ("*.example.test", "api.example.test", True),
    ("example.test:443", "example.test", True),
    ("example.test:443", "example.test:6443", False),
    ("192.0.2.0/24", "192.0.2.7:6443", True),
    ("192.0.2.0/30", "192.0.2.7", False),
    ("192.0.2.7", "192.0.2.7", True),
    ("2.7", "192.0.2.7", False),
    ("192.0.2.7:6443", "192.0.2.7:6443", True),
    ("2001:db8::/32", "[2001:db8::1]", True),
    ("[2001:db8::1]:443", "[2001:db8::1]", True),
    (",", "example.test.", False),
    ("", "localhost", True),
]


@pytest.mark.parametrize(("exempt", "server", "direct"), NO_PROXY)
def test_no_proxy(monkeypatch, exempt, server, direct):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:1")
    monkeypatch.setenv("no_proxy", exempt)
    assert (proxy_for(URL(f"https://{server}"), "") is None) == direct
