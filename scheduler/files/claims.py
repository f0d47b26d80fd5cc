"""What becomes of a PersistentVolumeClaim soon after it is created, before its pod is scheduled."""

from collections.abc import Iterable

import msgspec

from scheduler.model import quantity
from scheduler.model.meta import Body
from scheduler.model.selectors import LabelSelector, compile_selector
from scheduler.model.storage import ASSUMED_VOLUME
from scheduler.model.volumes import MIGRATED_TO

_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


class NewClaims:
    """Stands in for the default-class admission plugin, the volume controller and the provisioners."""

    def __init__(self, classes: Iterable[Body], volumes: Iterable[Body], *, whole_cluster: bool) -> None:
        """Unless they are the `whole_cluster`'s, a class that is not among `classes` may still exist."""
        self._classes = {each["metadata"]["name"]: each for each in classes}
        self._free = {each["metadata"]["name"]: each for each in volumes}
        self._whole_cluster = whole_cluster
        defaults = [
            (each["metadata"].get("creationTimestamp", "never"), name)
            for name, each in self._classes.items()
            if each["metadata"].get("annotations", {}).get(_DEFAULT_CLASS) == "true"
        ]
        self._default = max(defaults)[1] if defaults else None
        # How many volumes were made up. Where a provisioner would put them cannot be known.
        self.assumed = 0

    def settle(self, claim: Body) -> list[Body]:
        """The claim and the volume bound to it, or the claim alone if it waits for its pod or in vain."""
        spec = {"volumeMode": "Filesystem"} | claim["spec"]
        if self._default:
            spec.setdefault("storageClassName", self._default)
        claim = claim | {"spec": spec}
        storage_class = self._classes.get(spec.get("storageClassName"), {})
        if storage_class.get("volumeBindingMode") == "WaitForFirstConsumer" and not spec.get("volumeName"):
            return [claim]
        fitting = [each for each in self._free.values() if _serves(each, claim)]
        if fitting:
            volume = self._free.pop(
                min(fitting, key=lambda each: _size(each["spec"].get("capacity")))["metadata"]["name"]
            )
        elif self._would_appear(spec, storage_class):
            self.assumed += 1
            name = (
                spec.get("volumeName")
                or f"{ASSUMED_VOLUME}{claim['metadata']['namespace']}-{claim['metadata']['name']}"
            )
            volume = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {}}
            # It counts against its driver's limit on each node.
            if driver := storage_class.get("provisioner"):
                volume["spec"] = {"csi": {"driver": MIGRATED_TO.get(driver, driver), "volumeHandle": name}}
        else:
            return [claim]
        return self._bind(claim, volume)

    def _would_appear(self, spec: Body, storage_class: Body) -> bool:
        if storage_class and not spec.get("volumeName"):
            return bool(storage_class.get("provisioner") != _NO_PROVISIONER)
        return not self._whole_cluster

    def _bind(self, claim: Body, volume: Body) -> list[Body]:
        metadata, bound = claim["metadata"], {"status": {"phase": "Bound"}}
        reference = {"namespace": metadata["namespace"], "name": metadata["name"]}
        volume = volume | {"kind": "PersistentVolume", "spec": volume["spec"] | {"claimRef": reference}}
        annotations = metadata.get("annotations", {}) | {_BIND_COMPLETED: "yes"}
        spec = claim["spec"] | {"volumeName": volume["metadata"]["name"]}
        claim = claim | {"metadata": metadata | {"annotations": annotations}, "spec": spec}
        return [claim | bound, volume | bound]


def _size(amounts: Body | None) -> int:
    return quantity.milli((amounts or {}).get("storage", 0))


def _serves(volume: Body, claim: Body) -> bool:
    have, want = volume["spec"], claim["spec"]
    if want.get("volumeName"):
        return bool(want["volumeName"] == volume["metadata"]["name"])
    match have.get("claimRef"):
        case {"namespace": namespace, "name": name}:
            return bool((namespace, name) == (claim["metadata"]["namespace"], claim["metadata"]["name"]))
    selector = compile_selector(msgspec.convert(want.get("selector", {}), LabelSelector))
    return (
        have.get("storageClassName", "") == want.get("storageClassName", "")
        and have.get("volumeMode", "Filesystem") == want["volumeMode"]
        and set(have.get("accessModes", ())).issuperset(want.get("accessModes", ()))
        and _size(have.get("capacity")) >= _size(want.get("resources", {}).get("requests"))
        and selector.matches(volume["metadata"].get("labels", {}))
    )
