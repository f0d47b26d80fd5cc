"""A store for reflectors under test."""

import msgspec

from scheduler.kube.decoding import key_of


class Metadata(msgspec.Struct, rename="camel"):
    name: str
    resource_version: str
    uid: str
    namespace: str = ""
    labels: dict[str, str] = {}

    def __post_init__(self):
        if "unreadable" in self.labels:
            raise ValueError("an odd object")


class Item(msgspec.Struct):
    metadata: Metadata


class Store:
    def __init__(self):
        self.items = {}
        self.upserts = []
        self.errors = []
        self.states = []

    def upsert(self, obj):
        if "ignored" not in obj.metadata.labels:
            self.items[key_of(obj)] = obj
            self.upserts.append(obj.metadata.name)

    def remove(self, key):
        self.items.pop(key, None)

    def version(self, key):
        return self.items[key].metadata.resource_version if key in self.items else None

    def keys(self):
        return self.items.keys()

    def unreadable(self, raw, error):
        self.errors.append(error)

    def names(self):
        return {item.metadata.name for item in list(self.items.values())}
