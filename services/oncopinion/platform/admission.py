"""How much a replica takes on. What is past a limit is refused before any work is done."""

import time
from collections import Counter, deque
from contextvars import ContextVar
from statistics import median_low
from typing import NoReturn, Self

from cachetools import LRUCache

from oncopinion.platform import metrics
from oncopinion.platform.errors import OverloadedError
from oncopinion.platform.limits import LIGHT_BYTES
from oncopinion.platform.sections import LoadSettings
from oncopinion.v1.registry_pb2 import Caller

_REMEMBERED_CALLERS = 10_000
_ONE_CALLERS_SHARE, _HEAVY_SHARE = 0.75, 0.5
_A_QUEUE, _SAMPLES, _LONGEST_WAIT = 16, 9, 0.4

_Whose = tuple[str, str] | None

held: ContextVar["Place | None"] = ContextVar("held", default=None)


class _Lane:
    """Calls of one weight, and how long each has lately made those behind it wait."""

    def __init__(self) -> None:
        self.places: dict[Place, tuple[float, int]] = {}  # Oldest first.
        self._waits: deque[float] = deque(maxlen=_SAMPLES)

    def is_too_long_for(self, seconds: float) -> bool:
        """Otherwise an overloaded replica would work only on calls that are about to expire."""
        ahead = len(self.places)
        known = ahead >= _A_QUEUE and len(self._waits) == _SAMPLES
        return known and ahead * median_low(self._waits) > _LONGEST_WAIT * seconds

    def join(self, place: "Place") -> None:
        self.places[place] = time.monotonic(), len(self.places) + 1

    def leave(self, place: "Place") -> None:
        since, position = self.places.pop(place)
        if position >= _A_QUEUE:
            self._waits.append((time.monotonic() - since) / position)
        elif not self.places:
            self._waits.clear()


class Admission:
    """Heavy calls get a part of the places, and so does one caller, so that neither takes all."""

    def __init__(self, service: str, limits: LoadSettings) -> None:
        self._service, self._limits = service, limits
        self._calls, self._bytes = 0, 0
        self._by_caller: Counter[_Whose] = Counter()
        self._light, self._heavy = _Lane(), _Lane()
        self._allowances: LRUCache[_Whose, tuple[float, float]] = LRUCache(_REMEMBERED_CALLERS)
        metrics.CALLS.labels(service).set_function(lambda: self._calls)
        metrics.BYTES.labels(service).set_function(lambda: self._bytes)
        reasons = "calls", "bytes", "rate", "deadline"
        self._shed = {reason: metrics.SHED.labels(service, reason) for reason in reasons}

    def admit(self, seconds: float, user: Caller | None = None) -> "Place":
        whose, most = user and (user.organization, user.actor), self._limits.max_calls
        if self._calls >= most or (whose and self._by_caller[whose] >= most * _ONE_CALLERS_SHARE):
            self._refuse("calls", "has too many calls under way")
        self._require_time(self._light, seconds)
        if whose:
            self._spend(whose)
        self._calls += 1
        self._by_caller[whose] += 1
        self._light.join(place := Place(self, whose, seconds))
        return place

    def weigh(self, place: "Place", size: int) -> None:
        """The oldest heavy call may pass the limit, or a very large one could never finish."""
        if place not in self._heavy.places:
            self._light.places.pop(place, None)
            if len(self._heavy.places) >= self._limits.max_calls * _HEAVY_SHARE:
                self._refuse("calls", "has too many images and large documents under way")
            self._require_time(self._heavy, place.seconds)
            self._heavy.join(place)
        self._bytes += size - place.charged
        grown, place.charged = size > place.charged, size
        full = self._bytes > self._limits.max_mebibytes << 20
        if grown and full and next(iter(self._heavy.places)) is not place:
            self._refuse("bytes", "holds too many bytes of other calls")

    def release(self, place: "Place") -> None:
        self._calls -= 1
        self._bytes -= place.charged
        for lane in (self._light, self._heavy):
            if place in lane.places:
                lane.leave(place)
        self._by_caller[place.whose] -= 1
        if not self._by_caller[place.whose]:
            del self._by_caller[place.whose]

    def _require_time(self, lane: _Lane, seconds: float) -> None:
        if lane.is_too_long_for(seconds):
            self._refuse("deadline", "has too long a queue for this call's deadline")

    def _spend(self, whose: _Whose) -> None:
        """A token bucket that holds one second's calls."""
        rate, now = self._limits.calls_per_second, time.monotonic()
        left, since = self._allowances.get(whose, (max(rate, 1), now))
        left = min(left + (now - since) * rate, max(rate, 1))
        if left < 1:
            self._refuse("rate", f"takes {rate:g} calls a second from one caller")
        self._allowances[whose] = left - 1, now

    def _refuse(self, reason: str, problem: str) -> NoReturn:
        self._shed[reason].inc()
        raise OverloadedError(f"the {self._service} service {problem}; try again shortly")


class Place:
    """One call's place, for the length of a `with` block."""

    def __init__(self, admission: Admission, whose: _Whose, seconds: float) -> None:
        self._admission, self.whose, self.seconds = admission, whose, seconds
        self._received = self.charged = 0

    def __enter__(self) -> Self:
        self._token = held.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        held.reset(self._token)
        self._admission.release(self)

    def receive(self, size: int) -> None:
        self._received += size
        if self._received > LIGHT_BYTES or self.charged:
            self.expect(0)

    def let_go(self) -> None:
        """Of what it has received."""
        self._received = 0
        if self.charged:
            self.expect(0)

    def expect(self, size: int) -> None:
        """Counts the call as heavy, with `size` bytes on top of those it has until more come."""
        self._admission.weigh(self, self._received + size)


def count_as_heavy() -> None:
    if place := held.get():
        place.expect(0)
