"""What tests do to a control plane: the sandbox's client, with readers and kubectl."""

import subprocess

from scheduler.sandbox.api import Api, ApiError
from scheduler.sandbox.binaries import program
from tests.support.admission import dry_run
from tests.support.objects import pod
from tests.support.waiting import wait_until

_NEEDED_BY_ADMISSION = ("Namespace", "PriorityClass", "RuntimeClass")


class Cluster(Api):
    def __init__(self, plane):
        super().__init__(plane.url, plane.token, plane.ca_file)
        self.plane = plane
        self.kubeconfig = plane.kubeconfig

    def create(self, obj):
        if obj["kind"] in ("LimitRange", "ResourceQuota"):
            # While its cache shows none, admission asks etcd and keeps the answer for 30 s, even past a
            # deletion. So have it ask now, while the answer is "none".
            dry_run(self, pod("trial", namespace=obj["metadata"].get("namespace", "default")))
        created = super().create(obj)
        if obj["kind"] == "PriorityClass":
            # Admission reads a cache, which may lack the class, or hold an earlier test's of that name.
            wait_until(lambda: self._admits_with(created), "the class to take effect", interval=0.01)
        return created

    def _admits_with(self, priority_class):
        trial = pod("trial", namespace="kube-public", priorityClassName=priority_class["metadata"]["name"])
        try:
            spec = self.request("POST", self._path_of(trial), trial, dryRun="All")["spec"]
        except ApiError as error:
            if "no PriorityClass" not in str(error):
                raise
            return False
        given = spec["priority"], spec["preemptionPolicy"]
        return given == (priority_class["value"], priority_class["preemptionPolicy"])

    def create_all(self, objects):
        """The kinds that admission needs for the others go first."""
        objects = list(objects)
        first = {id(each): self.create(each) for each in objects if each["kind"] in _NEEDED_BY_ADMISSION}
        rest = iter(super().create_all(each for each in objects if id(each) not in first))
        return [first.get(id(each)) or next(rest) for each in objects]

    def kubectl(self, *arguments, stdin=None, check=True):
        """Returns the finished process, with `stdout` and `stderr` as text."""
        flags = [f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.plane.folder / 'kubectl-cache'}"]
        command = [program("kubectl"), *flags, *arguments]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)
        assert not check or result.returncode == 0, result.stderr
        return result

    def find(self, kind, name, namespace="default"):
        """The object, or None."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def install_crd(self, definition):
        self.apply(definition)
        wait_until(lambda: self._serves(definition["spec"]["names"]["plural"]), "the CRD to be served")

    def _serves(self, kind):
        try:
            self.list(kind)
        except ApiError:
            return False
        return True

    def service_account_token(self, name, namespace="default"):
        """A token for a ServiceAccount that exists."""
        path = self.path("serviceaccounts", f"{name}/token", namespace)
        return self.request("POST", path, {"spec": {}})["status"]["token"]

    def bind(self, pod, node, namespace="default"):
        binding = {"metadata": {"name": pod}, "target": {"name": node}}
        self.send("POST", self.path("pods", f"{pod}/binding", namespace), binding)

    def node_of(self, pod, namespace="default"):
        return self.get("pods", pod, namespace)["spec"].get("nodeName")

    def placements(self, namespace=None):
        """Each pod's name, with its node or None."""
        return {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in self.list("pods", namespace)}

    def condition(self, pod, namespace="default", type="PodScheduled"):
        conditions = self.get("pods", pod, namespace)["status"].get("conditions", [])
        return next((condition for condition in conditions if condition["type"] == type), None)

    def events(self, name=None, reason=None, namespace=None):
        """Events in their core/v1 form, where the text is `message`."""
        terms = {"involvedObject.name": name, "reason": reason}
        selector = ",".join(f"{field}={value}" for field, value in terms.items() if value)
        return self.list("events", namespace, fieldSelector=selector)

    def wait_bound(self, pod, namespace="default", *, timeout=60):
        """Returns the pod's node."""
        return wait_until(
            lambda: self.node_of(pod, namespace),
            lambda: f"{pod} to be bound (its condition: {self.condition(pod, namespace)})",
            timeout=timeout,
        )

    def wait_unschedulable(self, pod, namespace="default", *, containing="", timeout=60):
        """Returns the message of the pod's false PodScheduled condition."""

        def message():
            node = self.node_of(pod, namespace)
            assert not node, f"{pod} was bound to {node}"
            condition = self.condition(pod, namespace) or {}
            text = condition.get("message", "")
            return condition.get("status") == "False" and containing in text and text

        return wait_until(
            message,
            lambda: f"{pod} to wait with {containing!r} (its condition: {self.condition(pod, namespace)})",
            timeout=timeout,
        )
