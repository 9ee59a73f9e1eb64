"""How much a replica takes on. What is past a limit is refused before any work is done."""

import asyncio
import time
from collections import deque
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NoReturn, Self

from cachetools import LRUCache

from oncopinion.platform import metrics
from oncopinion.platform.errors import OverloadedError
from oncopinion.platform.limits import LIGHT_BYTES
from oncopinion.platform.sections import LoadSettings
from oncopinion.v1.registry_pb2 import Caller

_REMEMBERED_CALLERS = 10_000
_ONE_USERS_SHARE, _HEAVY_SHARE = 0.75, 0.5
_FIRST_MESSAGES_AT_ONCE, _SLOW_MESSAGES = 6, 64
_A_QUEUE, _LONGEST_WAIT = 16, 0.4
_LEAST_GAPS, _MOST_GAPS = 6, 128

held: ContextVar["Place | None"] = ContextVar("held", default=None)


@dataclass(slots=True)
class _Account:
    """What one user has under way, or all the other services together."""

    share: float
    tokens: float
    counted: float = field(default_factory=lambda: time.monotonic())
    calls: int = 0
    heavy: int = 0
    size: int = 0
    turns: asyncio.Semaphore = field(
        default_factory=lambda: asyncio.Semaphore(_FIRST_MESSAGES_AT_ONCE)
    )

    def spend(self, rate: float) -> bool:
        """From a token bucket that holds one second's calls."""
        before, self.counted = self.counted, time.monotonic()
        self.tokens = min(self.tokens + (self.counted - before) * rate, max(rate, 1))
        allowed = self.tokens >= 1
        self.tokens -= allowed
        return allowed


class _Lane:
    """Calls of one weight, and the pace at which they have lately left while there was a queue."""

    def __init__(self) -> None:
        self.places: dict[Place, None] = {}  # Oldest first.
        self._gaps: deque[float] = deque(maxlen=_MOST_GAPS)
        self._last_left: float | None = None

    def is_too_long_for(self, seconds: float) -> bool:
        """Otherwise an overloaded replica would work only on calls that are about to expire."""
        ahead, gaps = len(self.places), self._gaps
        known = ahead >= _A_QUEUE and len(gaps) >= _LEAST_GAPS
        return known and ahead * sum(gaps) / len(gaps) > _LONGEST_WAIT * seconds

    def leave(self, place: "Place") -> None:
        del self.places[place]
        now = time.monotonic()
        if self._last_left is not None:
            self._gaps.append(now - self._last_left)
        self._last_left = now if len(self.places) >= _A_QUEUE else None
        if not self.places:
            self._gaps.clear()


class Admission:
    """Heavy calls get a part of the places, and one user a part of each limit."""

    def __init__(self, service: str, limits: LoadSettings, light_bytes: int = LIGHT_BYTES) -> None:
        self._service, self._limits, self.light_bytes = service, limits, light_bytes
        self.room = limits.max_mebibytes << 20
        self._calls, self._bytes = 0, 0
        self._light, self._heavy = _Lane(), _Lane()
        self._services = _Account(share=1, tokens=0)
        self._users: LRUCache[tuple[str, str], _Account] = LRUCache(_REMEMBERED_CALLERS)
        metrics.CALLS.labels(service).set_function(lambda: self._calls)
        metrics.BYTES.labels(service).set_function(lambda: self._bytes)
        reasons = "calls", "bytes", "rate", "deadline"
        self._shed = {reason: metrics.SHED.labels(service, reason) for reason in reasons}

    def admit(self, seconds: float, user: Caller | None = None) -> "Place":
        account, limits = self._account_of(user) if user else self._services, self._limits
        if self._calls >= limits.max_calls or account.calls >= limits.max_calls * account.share:
            self._refuse("calls", "has too many calls under way")
        self._require_time(self._light, seconds)
        if user and not account.spend(limits.calls_per_second):
            self._refuse("rate", f"takes {limits.calls_per_second:g} calls a second from a caller")
        self._calls += 1
        account.calls += 1
        self._light.places[place := Place(self, account, seconds)] = None
        return place

    def weigh(self, place: "Place", size: int) -> None:
        """The oldest heavy call may pass the limit, or a very large one could never finish."""
        account, room = place.account, self.room
        if place not in self._heavy.places:
            self._make_heavy(place)
        more, place.charged = size - place.charged, size
        self._bytes += more
        account.size += more
        full = self._bytes > room or account.size > room * account.share
        if more > 0 and full and next(iter(self._heavy.places)) is not place:
            self._refuse("bytes", "holds too many bytes of other calls")

    def release(self, place: "Place") -> None:
        self._calls -= 1
        self._bytes -= place.charged
        place.account.calls -= 1
        place.account.size -= place.charged
        place.account.heavy -= place in self._heavy.places
        for lane in (self._light, self._heavy):
            if place in lane.places:
                lane.leave(place)

    def _account_of(self, user: Caller) -> _Account:
        if not (account := self._users.get(name := (user.organization, user.actor))):
            tokens = max(self._limits.calls_per_second, 1)
            account = self._users[name] = _Account(_ONE_USERS_SHARE, tokens)
        return account

    def _make_heavy(self, place: "Place") -> None:
        account, most = place.account, self._limits.max_calls * _HEAVY_SHARE
        self._light.places.pop(place, None)
        if len(self._heavy.places) >= most or account.heavy >= most * account.share:
            self._refuse("calls", "has too many images and large documents under way")
        self._require_time(self._heavy, place.seconds)
        self._heavy.places[place] = None
        account.heavy += 1

    def _require_time(self, lane: _Lane, seconds: float) -> None:
        if lane.is_too_long_for(seconds):
            self._refuse("deadline", "has too long a queue for this call's deadline")

    def _refuse(self, reason: str, problem: str) -> NoReturn:
        self._shed[reason].inc()
        raise OverloadedError(f"the {self._service} service {problem}; try again shortly")


class Place:
    """One call's place, for the length of a `with` block."""

    def __init__(self, admission: Admission, account: _Account, seconds: float) -> None:
        self._admission, self.account, self.seconds = admission, account, seconds
        self._received = self.charged = 0
        self._has_turn = self.is_held = False

    def __enter__(self) -> Self:
        self._token, self.is_held = held.set(self), True
        return self

    def __exit__(self, *_: object) -> None:
        self.is_held = False
        held.reset(self._token)
        self._admission.release(self)

    async def take_turn(self) -> None:
        """To receive a first message."""
        if not self._received:
            self._has_turn = await self.account.turns.acquire()

    def end_turn(self) -> None:
        if self._has_turn:
            self._has_turn = False
            self.account.turns.release()

    def receive(self, size: int) -> None:
        self._received += size
        if self._received > self._admission.light_bytes or self.charged:
            self.count_as_heavy()

    def let_go(self) -> None:
        """Of what it has received."""
        self._received = 0
        if self.charged:
            self.count_as_heavy()

    def expect_much(self) -> None:
        """Until the message has come."""
        self._admission.weigh(self, self._received + self._admission.room // _SLOW_MESSAGES)

    def count_as_heavy(self) -> None:
        self._admission.weigh(self, self._received)


def count_as_heavy() -> None:
    """For work that its size does not give away. A task may outlive the call that started it."""
    if (place := held.get()) and place.is_held:
        place.count_as_heavy()
