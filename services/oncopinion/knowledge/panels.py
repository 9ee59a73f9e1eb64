"""The gene panels that a site has loaded, in its home folder."""

import re
from collections.abc import Mapping
from pathlib import Path

import orjson

from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.files import exclusively, open_private

PANELS_FILE = "panels.json"

_FORMAT = 1


class Panels:
    def __init__(self, home: Path) -> None:
        self._path = home.expanduser() / PANELS_FILE

    def current(self) -> dict[str, list[str]]:
        """Read at each use, so that a running service sees what was just loaded."""
        try:
            return dict(orjson.loads(self._path.read_bytes())["panels"])
        except FileNotFoundError:
            return {}
        except (ValueError, LookupError, TypeError):
            raise ConfigurationError(f"{self._path} is damaged; delete it and load again") from None

    def add(self, panels: Mapping[str, list[str]]) -> None:
        """A panel replaces one of the same name."""
        with exclusively(self._path.with_suffix(".lock")):
            kept = {n: genes for n, genes in self.current().items() if not find_panel(panels, n)}
            staged = self._path.with_suffix(".partial")
            with open_private(staged, "wb") as file:
                file.write(orjson.dumps({"format": _FORMAT, "panels": {**kept, **panels}}))
            staged.replace(self._path)


def find_panel(panels: Mapping[str, list[str]], name: str) -> tuple[str, list[str]] | None:
    """Case, spaces and punctuation do not matter."""
    return next(((own, genes) for own, genes in panels.items() if _key(own) == _key(name)), None)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
