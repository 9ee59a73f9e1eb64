"""The nearest embeddings. Each replica keeps them in memory, and reads only what is new."""

import threading
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import sqlalchemy as sql

from oncopinion.registry.storage.database import Database
from oncopinion.registry.storage.tables import embeddings, opinions

_KEPT_SPACES = 64
_FIRST, _MOST = 64, 4096


class _Space:
    """One organization's cases, as one model version saw them."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.positions = np.zeros(0, np.int64)
        self.vectors = np.zeros((0, 0), np.float32)


class Neighbors:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._space = lru_cache(_KEPT_SPACES)(lambda organization, digest: _Space())

    def nearest(self, organization: str, digest: str, position: int) -> Iterator[tuple[int, float]]:
        """Earlier opinions' positions and distances. Some may have been erased since."""
        space = self._space(organization, digest)
        with space.lock:
            self._catch_up(space, organization, digest)
            positions, vectors = space.positions, space.vectors
        row = int(np.searchsorted(positions, position))
        if row == len(positions) or positions[row] != position:
            return
        apart = vectors[:row] - vectors[row]
        squares = np.einsum("ij,ij->i", apart, apart)
        given: set[int] = set()
        for count in (_FIRST, _MOST):
            some = np.argpartition(squares, count)[:count] if count < row else np.arange(row)
            # Of equals, the newest first.
            for near in some[np.lexsort((-some, squares[some]))].tolist():
                if near not in given:
                    given.add(near)
                    yield int(positions[near]), float(np.sqrt(squares[near]))

    def _catch_up(self, space: _Space, organization: str, digest: str) -> None:
        """Writers commit one at a time, so no row appears behind the last one read."""
        last = int(space.positions[-1]) if len(space.positions) else 0
        query = (
            sql.select(embeddings.c.opinion, embeddings.c.vector)
            .join(opinions)
            .where(opinions.c.organization == organization, opinions.c.sequence > last)
            .where(embeddings.c.digest == digest, embeddings.c.opinion > last)
        )
        with self._database.reading() as connection:
            rows = connection.execute(query.order_by(opinions.c.sequence)).all()
        if rows:
            new = np.frombuffer(b"".join(row[1] for row in rows), "<f4").reshape(len(rows), -1)
            space.vectors = np.concatenate([space.vectors, new]) if last else new
            space.positions = np.concatenate([space.positions, [row[0] for row in rows]])
