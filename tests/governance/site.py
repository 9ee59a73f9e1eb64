"""A site's state, on SQLite and folders or on PostgreSQL, S3 and an MLflow server."""

from contextlib import closing
from functools import cache

import sqlalchemy as sql

from oncopinion.bundle.files import CARD, Bundle
from oncopinion.client import Client
from oncopinion.client.governance import Auditor, Governance
from oncopinion.platform.blobs import open_shelf
from oncopinion.platform.settings import Settings
from oncopinion.registry.storage.database import open_database
from oncopinion.v1 import models_pb2 as pb
from oncopinion.v1.audit_pb2 import SearchAuditRequest, VerifyAuditRequest
from oncopinion.v1.opinion_pb2 import ModelVersion
from tests.conftest import ROOT, SHIPPED, RunningService, run_cli

NAME = "tumor-origin"
SHIPPED_NAMES = sorted(folder.name for folder in SHIPPED.parent.iterdir())
STARTED = 3 * len(SHIPPED_NAMES)  # The records of a new site: each model's three steps.
SCAN = ROOT / "examples" / "synthetic-breast-ultrasound.dcm"


@cache
def _shipped():
    return Bundle.read(SHIPPED)


def variant(**changes):
    """The shipped genomic bundle with another card."""
    card = _shipped().card.model_copy(update=changes)
    return Bundle(_shipped().files | {CARD: card.model_dump_json().encode()})


def mislabeled():
    """It passes every check, and gives other answers."""
    return variant(labels=_shipped().card.labels[::-1])


def version(number, name=NAME):
    return ModelVersion(name=name, version=str(number))


class Site:
    def __init__(self, home, **stated):
        self.home, self.stated = home, stated

    def settings(self, **more):
        return Settings(home=self.home, **self.stated | more)

    def client(self, **more):
        return Client(in_process=True, settings=self.settings(**more))

    def call(self, request, actor="owner", **more):
        with Governance(in_process=True, settings=self.settings(actor=actor, **more)) as client:
            return client.call(request)

    def serve(self, name=None, **more):
        return RunningService(self.home, name, **self.stated | more)

    def cli(self, *arguments, **more):
        return run_cli(self.home, *arguments, **self.stated | more)

    def approved(self, bundle):
        model = self.call(pb.RegisterVersionRequest(files=bundle.files)).change.version.model
        self.call(pb.ApproveVersionRequest(model=model), "approver")
        return model

    def records(self, **conditions):
        with Auditor(in_process=True, settings=self.settings(actor="auditor")) as client:
            return list(client.search(SearchAuditRequest(**conditions)))

    def verify(self, *checkpoints):
        with Auditor(in_process=True, settings=self.settings()) as client:
            return client.call(VerifyAuditRequest(checkpoints=checkpoints)).report

    def sql(self, *statements, **values):
        """As someone who has the database and not the key. It returns the last one's rows."""
        with (
            closing(open_database(self.settings())) as database,
            database._engine.begin() as connection,
        ):
            unchecked = "SET LOCAL session_replication_role = replica"
            on_sqlite = connection.dialect.name == "sqlite"
            connection.exec_driver_sql("PRAGMA foreign_keys = OFF" if on_sqlite else unchecked)
            for statement in statements:
                result = connection.execute(sql.text(statement), values)
            return result.all() if result.returns_rows else None

    def change_a_byte(self, kind, digest):
        shelf, name = open_shelf(self.settings(), kind), digest.removeprefix("sha256:")
        content = bytearray(shelf.read(name))
        content[len(content) // 2] ^= 1
        shelf.delete(name)
        shelf.write(name, bytes(content))
