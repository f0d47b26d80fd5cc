"""Loadline's search without its short cuts, into which faults of kube-scheduler's can be put."""

from collections import Counter

from scheduler.model.devices.asks import ALL, MOST_DEVICES
from scheduler.rules.devices.search import AllocationError, Search
from scheduler.rules.devices.selection import untolerated

SHARED_TWICE = "a request for several devices is given one shareable device twice"
INDISTINCT = "distinctAttribute rules out only a request's last device, and no other with its value"
LEAKS = "a device that is passed over for a taint or a constraint keeps its counters"
SLIPS = "an alternative for all devices is continued as the first alternative"
MISCOUNTS_SHARES = "each share of a device draws its counters, but only within one search, and for good"
BORROWS = "when the first two alternatives ask for all devices, the second uses the selectors of the first"
OVERDRAWN = "a request for all devices overdraws a share of the same pod's"


def twice_all(ask):
    return [each[:2] for each in ask.requests if [option.count_or_all for option in each[:2]] == [ALL, ALL]]


class PlainSearch(Search):
    def __init__(self, *arguments, faults=()):
        super().__init__(*arguments)
        self._faults = faults
        self._last_devices, self._failed = {}, set()
        for offer in self._offers if MISCOUNTS_SHARES in faults else ():
            for device in offer.pool.drawing(offer.generation):
                if self._stock.grants(device.id) and self._stock.left_of(device) is not None:
                    self._draw(device, -1)

    def run(self):
        for index, ask in enumerate(self._asks):
            self._read(index, ask)
        may_err = any(way.may_err for ways in self._requests for way in ways)
        if not (may_err or all(any(way.candidates for way in ways) for ways in self._requests)):
            return None
        return self._picks if self._from(0) else None

    def _candidates(self, way):
        for first, second in twice_all(self._asks[way.claim]) if BORROWS in self._faults else ():
            if way.option == second:
                way = way._replace(
                    option=second._replace(class_name=first.class_name, selectors=first.selectors)
                )
        return super()._candidates(way)

    def _is_usable(self, way, candidate):
        return True

    def _from(self, request):
        return request == len(self._requests) or any(
            self._fill(request, way, []) for way in self._requests[request]
        )

    def _fill(self, request, way, chosen):
        """A state that has failed, and was left as it was found, is not tried again."""
        state = request, way.option, self._state()
        if state in self._failed:
            return False
        if self._try_each(request, way, chosen):
            return True
        if state[-1] == self._state():
            self._failed.add(state)
        return False

    def _state(self):
        return (
            *(
                frozenset(Counter((pick.option.name, pick.device) for pick in each).items())
                for each in self._picks
            ),
            *(tuple(each.values()) for each in self._counters.values()),
            *(frozenset(each.items()) for each in self._last_devices.values() if INDISTINCT in self._faults),
        )

    def _try_each(self, request, way, chosen):
        takes_all = way.option.count_or_all == ALL
        if not 0 < way.need <= MOST_DEVICES - len(self._picks[way.claim]) + len(chosen):
            return False
        if len(chosen) >= way.need:
            return self._from(request + 1)
        onward = self._requests[request][0] if takes_all and SLIPS in self._faults else way
        for each in [way.candidates[len(chosen)]] if takes_all else way.candidates:
            if (each.device not in chosen or SHARED_TWICE in self._faults) and self._can_take(way, each):
                self._take(way, each, 1)
                if self._fill(request, onward, [*chosen, each.device]):
                    return True
                self._take(way, each, -1)
        return False

    def _can_take(self, way, candidate):
        device, takes_all = candidate.device, way.option.count_or_all == ALL
        if candidate.error and not self._is_taken(way, device):
            raise AllocationError(candidate.error, way.claim)
        overlooks = takes_all and OVERDRAWN in self._faults
        if not self._is_free(way, candidate._replace(consumed=()) if overlooks else candidate):
            return False
        if not untolerated(self._devices, way.option, device):
            if self._agrees(way, candidate):
                return True
            if takes_all:
                raise self._unsatisfied(way, candidate)
        if LEAKS in self._faults and not self._is_drawing(device):
            self._draw(device, 1)
        return False

    def _draw(self, device, sign):
        for counter, amount in device.traits.draws:
            self._counters[device.id[:2]][counter] -= sign * amount

    def _is_drawing(self, device):
        return MISCOUNTS_SHARES not in self._faults and super()._is_drawing(device)

    def _agrees(self, way, candidate):
        if INDISTINCT not in self._faults:
            return super()._agrees(way, candidate)
        remembered = [
            (each, list(self._last_devices.get(id(picked), {}).values()) if each.must_differ else picked)
            for each, picked in way.constraints
        ]
        values = [
            value and candidate.device if each.must_differ else value
            for (each, _), value in zip(way.constraints, candidate.values, strict=True)
        ]
        return super()._agrees(way._replace(constraints=remembered), candidate._replace(values=values))

    def _take(self, way, candidate, sign):
        super()._take(way, candidate, sign)
        device = candidate.device
        if sign < 0 and MISCOUNTS_SHARES in self._faults and device.traits.is_shareable:
            self._draw(device, 1)
        request = way.option.name.partition("/")[0]
        for _, picked in way.constraints:
            last = self._last_devices.setdefault(id(picked), {})
            last.pop(request, None)
            last |= {request: device} if sign > 0 else {}

    def _has_capacity(self, device, consumed):
        return not consumed or super()._has_capacity(device, consumed)
