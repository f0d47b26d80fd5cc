"""The extender's engine with no server, asked as kube-scheduler would ask."""

from scheduler.extender.answers import Extender
from tests.support.engine import World
from tests.support.objects import pod, policy

LIMITS = policy(nodePools=[{"name": "general", "maxLimitRatio": {"memory": 1}}])


def theirs(name, *amounts, **fields):
    """A pod of kube-scheduler's."""
    return pod(name, *amounts, scheduler="default-scheduler", metadata={"uid": f"uid-{name}"}, **fields)


def limited(name, memory, **fields):
    return theirs(name, memory="1Mi", limits={"memory": memory}, **fields)


class Desk(World):
    def __init__(self, *objects):
        super().__init__(*objects)
        self.extender = Extender(self.engine, lambda: self.now)

    def filter(self, pod, *nodes, **options):
        return self.extender.filter(self._seen(pod), nodes, **options)

    def passing(self, pod, *nodes):
        return [nodes[position] for position in self.filter(pod, *nodes).passed]

    def scores(self, pod, *nodes):
        return dict(zip(nodes, self.extender.prioritize(self._seen(pod), nodes), strict=True))

    def preempt(self, pod, proposed):
        return self.extender.preempt(self._seen(pod), proposed)

    def bind(self, name, node):
        return self.extender.assume(f"default/{name}", f"uid-{name}", node).pod

    def due(self):
        """The pods to wake."""
        return [pod.name for key in self.extender.set_aside_in_order() if (pod := self.extender.due(key))]

    def _seen(self, pod):
        return self.add(pod).pod(pod["metadata"]["name"])
