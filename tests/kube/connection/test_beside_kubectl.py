"""With one kubeconfig, a server, a proxy and a plugin must see the same of kubectl and of Loadline."""

import base64
import json
import subprocess
import sys
import tempfile

import pytest
import uvloop

from scheduler.kube.client import ApiClient
from scheduler.kube.connection.credentials import load_credentials
from scheduler.kube.connection.target import Target
from scheduler.kube.listing import list_all
from scheduler.kube.resources import NODES
from scheduler.model.errors import UserError
from scheduler.sandbox.binaries import program
from tests.kube.connection.mocks import FAR_HOST, VERSION, config, credential

PLUGIN = f"""#!{sys.executable} -S
import json, os, sys
told = [os.getcwd(), sys.argv[1:], os.environ.get("OWN"), json.loads(os.environ["KUBERNETES_EXEC_INFO"])]
json.dump(told, open("told.json", "w"))
print({credential(token="issued")!r})
"""
EXEC = {"apiVersion": VERSION, "command": "bin/login", "interactiveMode": "IfAvailable"}
CERTIFICATE = {"client-certificate": "crt", "client-key": "key"}
EVERYONE = {
    "token": "t",
    "as": "Zoë",
    "as-uid": "7",
    "as-groups": ["b", "a"],
    "as-user-extra": {"example.com/reason 100%": ["on call", "x"], "scopes": ["view"]},
}
FAR = {"server": f"https://{FAR_HOST}:PORT"}
EXTENSIONS = [
    {"name": "other", "extension": {"a": 1}},
    {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x", "unset": None}},
]
ID_TOKEN = f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': 2**33}).encode()).decode().rstrip('=')}.e30"
OIDC = {"id-token": ID_TOKEN, "client-id": "c", "idp-issuer-url": "https://127.0.0.1:1"}

ALIKE = {
    "token": {},
    "token file, beside its own kubeconfig": {"user": {"tokenFile": "token"}},
    "token file over token": {"user": {"tokenFile": "token", "token": "old"}},
    "token, while its file is missing": {"user": {"tokenFile": "gone", "token": "old"}},
    "token, while its file is empty": {"user": {"tokenFile": "/dev/null", "token": "old"}},
    "password": {"user": {"username": "u", "password": "p:ä"}},
    "certificate": {"user": CERTIFICATE},
    "certificate and token": {"user": CERTIFICATE | {"token": "t"}},
    "nulls": {"user": {"token": "t", "exec": None, "as-groups": None, "client-key": None}},
    "oidc": {"user": {"auth-provider": {"name": "oidc", "config": OIDC}}},
    "every impersonation field": {"user": EVERYONE},
    "--as replaces only the name": {"user": EVERYONE, "flags": {"as_user": "bo"}},
    "--as-group replaces the groups": {"user": EVERYONE, "flags": {"as_groups": ("c", "d,e")}},
    "flags alone": {"flags": {"as_user": "bo", "as_groups": ("c",), "as_uid": "9"}},
    "no compression": {"cluster": {"disable-compression": True}},
    "plugin": {"user": {"exec": EXEC | {"args": ["a b", "$HOME"], "env": [{"name": "OWN", "value": "1"}]}}},
    "plugin told of the cluster": {
        "user": {"exec": EXEC | {"provideClusterInfo": True}},
        "cluster": {"extensions": EXTENSIONS, "tls-server-name": FAR_HOST, "proxy-url": "http://PROXY"},
    },
    "plugin told of a bare cluster": {"user": {"exec": EXEC | {"provideClusterInfo": True}}},
    "plugin with a PATH of its own": {
        "user": {
            "exec": EXEC
            | {"command": "env", "args": ["home/bin/login"], "env": [{"name": "PATH", "value": "/none"}]}
        }
    },
    "plugin and impersonation": {"user": {"exec": EXEC, "as": "bo"}},
    "token over plugin": {"user": {"exec": EXEC, "token": "t"}},
    "password over plugin": {"user": {"exec": EXEC, "username": "u", "password": "p"}},
    "certificate over plugin": {"user": CERTIFICATE | {"exec": EXEC}},
    "proxy with a password": {"cluster": FAR | {"proxy-url": "http://u:p%40ss@PROXY"}},
    "SOCKS": {"cluster": {"proxy-url": "socks5://PROXY"}},
    "SOCKS with a password": {"cluster": FAR | {"proxy-url": "socks5://u:p%40ss@PROXY"}},
    "SOCKS and a server name": {
        "cluster": {
            "server": "https://other.test:PORT",
            "tls-server-name": FAR_HOST,
            "proxy-url": "socks5://PROXY",
        }
    },
    "HTTPS_PROXY": {"cluster": FAR, "env": {"HTTPS_PROXY": "http://u:p@PROXY", "NO_PROXY": "luster.test"}},
    "https_proxy with no scheme": {"cluster": FAR, "env": {"https_proxy": "PROXY"}},
    "loopback skips HTTPS_PROXY": {"env": {"HTTPS_PROXY": "http://PROXY"}},
    "proxy-url over both variables": {
        "cluster": FAR | {"proxy-url": "socks5://PROXY"},
        "env": {"HTTPS_PROXY": "http://PROXY", "NO_PROXY": "*"},
    },
    "no token in the clear": {
        "cluster": {"server": f"http://{FAR_HOST}"},
        "env": {"HTTP_PROXY": "u:p@PROXY"},
    },
}
REFUSED = {
    "groups with no user": ({"user": {"token": "t", "as-groups": ["a"]}}, "needs a user too"),
    "--as-uid alone": ({"flags": {"as_uid": "7"}}, "needs a user too"),
    "a line break in a name": ({"flags": {"as_user": "a\r\nX: y"}}, "line break"),
    "token and password": (
        {"user": {"token": "t", "username": "u", "password": "secret"}},
        "both a token and",
    ),
    "certificate with no key": ({"user": {"client-certificate": "crt"}}, "no client-key"),
    "unknown provider": ({"user": {"auth-provider": {"name": "other"}}}, "only auth-provider"),
    "plugin with no terminal": ({"user": {"exec": EXEC | {"interactiveMode": "Always"}}}, "not a terminal"),
    "plugin of a retired version": (
        {"user": {"exec": EXEC | {"apiVersion": f"{VERSION}alpha1"}}},
        "v1alpha1",
    ),
    "plugin that answers in another version": (
        {"user": {"exec": EXEC | {"apiVersion": f"{VERSION}beta1"}}},
        "it answered in",
    ),
    "missing plugin": (
        {"user": {"exec": EXEC | {"command": "bin/gone", "installHint": "Ask\nthe team."}}},
        "plugin bin/gone failed: there is no such program. Ask the team.",
    ),
    "proxy of another kind": ({"cluster": {"proxy-url": "ftp://u:secret@PROXY"}}, "proxy-url must be"),
    "proxy says no": ({"cluster": {"proxy-url": "http://u:wrong-secret@PROXY"}}, "proxy answered 407"),
    "SOCKS says no": ({"cluster": {"proxy-url": "socks5://u:wrong-secret@PROXY"}}, "authentication fail"),
    "proxy down": ({"cluster": {"proxy-url": "http://u:secret@127.0.0.1:1"}}, "proxy at 127.0.0.1:1"),
    "SOCKS down": (
        {"cluster": {"proxy-url": "socks5://u:secret@127.0.0.1:1"}},
        "socks5://127.0.0.1:1 failed",
    ),
}


class Scene:
    def __init__(self, folder, recorder, tunnel, monkeypatch, *, user=None, cluster=(), flags=(), env=()):
        def filled(text):
            return text.replace("PORT", str(recorder.port)).replace("PROXY", tunnel.address)

        home, self._recorder, self._tunnel = folder / "home", recorder, tunnel
        (home / "bin").mkdir(parents=True)
        (home / "bin/login").write_text(PLUGIN)
        (home / "bin/login").chmod(0o755)
        (home / "crt").write_bytes(recorder.pair.certificate)
        (home / "key").write_bytes(recorder.pair.key)
        (home / "token").write_text("filed\n")
        cluster = {"server": "https://127.0.0.1:PORT", "certificate-authority": "crt", **dict(cluster)}
        (home / "config").write_text(config(user=user, cluster=json.loads(filled(json.dumps(cluster)))))
        self._told, self._target = folder / "told.json", Target(str(home / "config"), **dict(flags))
        monkeypatch.chdir(folder)
        monkeypatch.setattr(tempfile, "tempdir", str(folder / "no-temporary-folder"))
        for name, value in dict(env).items():
            monkeypatch.setenv(name, filled(value))

    def kubectl(self):
        target = self._target
        flags = [("kubeconfig", target.kubeconfig), ("as", target.as_user), ("as-uid", target.as_uid)]
        flags += [("as-group", each) for each in target.as_groups]
        command = [program("kubectl"), *(f"--{flag}={value}" for flag, value in flags if value)]
        return subprocess.run(
            [*command, "get", "--raw", f"{NODES.path()}?limit=500"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )

    def loadline(self):
        async def call():
            async with ApiClient(load_credentials(self._target)) as api:
                assert await list_all(api, NODES, dict) == []

        uvloop.run(call())

    def take_what_was_seen(self):
        seen = (
            [*self._recorder.calls],
            [*self._tunnel.asked],
            self._told.exists() and json.loads(self._told.read_text()),
        )
        self._recorder.calls.clear()
        self._tunnel.asked.clear()
        self._told.unlink(missing_ok=True)
        return seen


@pytest.fixture
def scene(tmp_path, recorder, tunnel, monkeypatch):
    return lambda case: Scene(tmp_path, recorder, tunnel, monkeypatch, **case)


@pytest.mark.parametrize("case", ALIKE.values(), ids=ALIKE)
def test_both_call_alike(scene, case):
    both = scene(case)
    assert (done := both.kubectl()).returncode == 0, done.stderr
    theirs = both.take_what_was_seen()
    both.loadline()
    assert any(theirs)
    assert both.take_what_was_seen() == theirs


@pytest.mark.parametrize(("case", "cause"), REFUSED.values(), ids=REFUSED)
def test_both_refuse_and_loadline_says_why_without_a_secret(scene, recorder, case, cause):
    both = scene(case)
    assert both.kubectl().returncode != 0
    with pytest.raises(UserError) as refusal:
        both.loadline()
    assert cause in str(refusal.value)
    assert "secret" not in str(refusal.value)
    assert recorder.calls == []
