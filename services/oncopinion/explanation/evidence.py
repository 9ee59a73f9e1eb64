"""The release of CIViC in use, which may be replaced while the service runs."""

import asyncio
import logging
import time
from functools import lru_cache

from oncopinion.knowledge.civic.matching import Release
from oncopinion.knowledge.civic.releases import Releases
from oncopinion.platform.errors import UnavailableError
from oncopinion.platform.settings import Settings

_log = logging.getLogger(__name__)
_FRESH_SECONDS = 5


class Library:
    def __init__(self, settings: Settings) -> None:
        self._releases = Releases(settings)
        self.release = lru_cache(3)(self._releases.get)
        self._in_use: Release | None = None
        self._looked: float | None = None

    async def in_use(self) -> Release | None:
        if self._looked is None or time.monotonic() - self._looked > _FRESH_SECONDS:
            try:
                self._in_use = await asyncio.to_thread(self._look)
            except UnavailableError as error:
                if self._looked is None:
                    raise
                _log.warning("a newer release of CIViC cannot be looked for: %s", error)
            self._looked = time.monotonic()
        return self._in_use

    def _look(self) -> Release | None:
        digest = self._releases.in_use()
        return self.release(digest) if digest else None
