"""The Dockerfile: linted, replayed, and run with the Deployment's own command."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import urllib3

from tests.deploy.image import Image
from tests.deploy.installation import NAMESPACE, ROOT, install, output, policy_condition
from tests.server.guard.installed import service_address
from tests.support.devices import asking, device_class, resource_slice
from tests.support.objects import node, policy

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def image():
    if subprocess.run(["sh", "-c", "unshare --mount true || unshare -r --mount true"]).returncode:
        pytest.skip("a read-only file system needs a mount namespace, which this machine does not allow")
    with tempfile.TemporaryDirectory(prefix="loadline-image-") as folder:
        Path(folder).chmod(0o755)
        yield Image(Path(folder))


def test_the_dockerfile_passes_the_linter():
    # Slow checks would call a registry. Kubernetes ignores a HEALTHCHECK, which DL3057 asks for.
    flags = [
        "--no-config",
        "--slow-checks=off",
        "--fail-level=info",
        "--ignore=hadolint/DL3057",
        "--context=.",
    ]
    output(Path(sys.executable).with_name("tally"), "lint", *flags, "Dockerfile", cwd=ROOT)


def test_the_image_holds_pinned_compiled_packages_and_no_sandbox(image):
    def canonical(pin):
        return re.sub(r"[-_]", "-", pin.lower())

    [packages] = image.root.glob("opt/loadline/lib/*/site-packages")
    installed = {canonical("==".join(each.stem.rsplit("-", 1))) for each in packages.glob("*.dist-info")}
    pinned = set(map(canonical, (ROOT / "constraints.txt").read_text().split()))
    assert [each.split("==")[0] for each in installed - pinned] == ["kube-loadline"]
    assert not any(
        (packages / name).exists() for name in ("rattler", "pip", "scheduler/sandbox", "kubernetes")
    )
    sources = [*packages.rglob("*.py"), *image.root.glob("usr/local/lib/python*/asyncio/*.py")]
    assert [each for each in sources if not any(each.parent.glob(f"__pycache__/{each.stem}.*.pyc"))] == []


def test_the_user_is_not_root_and_can_write_nowhere(image, tmp_path):
    script = "id -u; for d in / /tmp /var/tmp /dev/shm /var/run $0; do test ! -w $d || echo $d; done"
    assert output(*image.in_pod(["sh", "-c", script, image.root], tmp_path)).split() == ["65532"]


def test_without_the_sandbox_only_the_demo_is_missing(image, tmp_path):
    assert "explain" in output(*image.in_pod([*image.entrypoint, "--help"], tmp_path))
    demo = subprocess.run(image.in_pod([*image.entrypoint, "demo"], tmp_path), capture_output=True, text=True)
    assert (demo.returncode, "sandbox" in demo.stderr) == (2, True), demo.stderr


def test_the_deployments_command_schedules_from_the_image(image, private_cluster):
    cluster = private_cluster
    install(cluster)
    [container] = cluster.get("Deployment", "loadline", NAMESPACE)["spec"]["template"]["spec"]["containers"]
    assert container["ports"][0]["containerPort"] == image.port
    secrets = image.folder / "serviceaccount"
    secrets.mkdir()
    (secrets / "token").write_text(cluster.service_account_token("loadline", NAMESPACE))
    (secrets / "namespace").write_text(NAMESPACE)
    shutil.copyfile(cluster.plane.ca_file, secrets / "ca.crt")
    # Nothing here routes a Service to its pods, so the pod takes its address.
    address, _ = service_address(cluster)
    fields = {"status.podIP": address, "metadata.namespace": NAMESPACE}
    env = {each["name"]: fields[each["valueFrom"]["fieldRef"]["fieldPath"]] for each in container["env"]}
    env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": cluster.plane.port}
    command = [
        re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], each)
        for each in container["command"] + container["args"]
    ]
    cluster.create_all([node("a"), policy(strategy="Pack"), device_class(), resource_slice("a", 1)])
    cluster.create_all(asking("web", cpu="1"))

    process = cluster.plane.workspace.start("image", image.in_pod(command, secrets, env))
    try:
        process.wait_for(lambda: cluster.node_of("web"), "bind a pod")
        process.wait_for(lambda: policy_condition(cluster, "Accepted"), "write the policy's status")
        metrics = f"http://{address}:{image.port}/metrics"
        process.wait_for(lambda: b'{part="webhook"} 1' in urllib3.request("GET", metrics).data, "be reached")
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            url = f"http://{address}:{image.port}{container[probe]['httpGet']['path']}"
            assert urllib3.request("GET", url).status == 200
        assert cluster.get("Lease", "loadline", NAMESPACE)["spec"]["holderIdentity"]
        process.popen.terminate()
        assert process.popen.wait(60) == 0
    finally:
        process.kill()
    assert not re.search(r'Traceback|"level": "(warning|error)"', process.log()), process.log()
