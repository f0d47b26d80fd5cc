"""The engine with devices, and with what the API server and the claim controller would do about them."""

from scheduler.rules.devices import bodies
from tests.support.devices import FINALIZER, device_class
from tests.support.engine import World
from tests.support.objects import node


class DeviceWorld(World):
    """It has the class `gpu`, and a node for each slice that names one."""

    def __init__(self, *objects, **options):
        self.written = {}
        names = {each["spec"].get("nodeName") for each in objects if each["kind"] == "ResourceSlice"}
        super().__init__(device_class(), *map(node, sorted(names - {None})), *objects, **options)

    def add(self, *objects):
        self.written |= {(each["kind"], each["metadata"]["name"]): each for each in objects}
        return super().add(*objects)

    def given(self, name):
        """The devices that an assumed pod was newly given, as `request=device`."""
        choices = self.cluster.devices.allocations[self.pod(name)].of_claims
        return [f"{pick.option.name}={pick.device.id[2]}" for each in choices for pick in each.picks or ()]

    def status_for(self, name):
        """What would be written to an assumed pod's first claim."""
        its_pod, devices = self.pod(name), self.cluster.devices
        choice = devices.allocations[its_pod].of_claims[0]
        return bodies.allocation(devices, choice.claim, choice, its_pod, "now").body["status"]

    def land(self, name):
        """The writes for an assumed pod with one claim arrive."""
        its_pod = self.pod(name)
        own, written = self.written["ResourceClaim", its_pod.claims[0].entry], self.written["Pod", name]
        metadata = own["metadata"] | {"finalizers": [FINALIZER]}
        self.add(own | {"metadata": metadata, "status": self.status_for(name)})
        return self.add(written | {"spec": written["spec"] | {"nodeName": self.cluster.node_of(its_pod)}})

    def clear_abandoned(self):
        for key in list(self.cluster.devices.abandoned):
            self.add(self.written["ResourceClaim", key.partition("/")[2]] | {"status": {}})
        return self

    def taken(self):
        return sorted(f"{pool}/{name}" for _, pool, name in self.cluster.devices.use.by_device)
