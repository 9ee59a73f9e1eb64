"""Signed statements of where the log ended, to be kept out of its operators' reach."""

import sqlalchemy as sql
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from oncopinion.platform.errors import NotFoundError
from oncopinion.registry.audit.log import HEAD, AuditLog, time_text
from oncopinion.v1.audit_pb2 import Checkpoint

FORMAT = 1


def make_checkpoint(connection: sql.Connection, log: AuditLog) -> Checkpoint:
    if not (head := connection.execute(HEAD).first()):
        raise NotFoundError("the audit log is empty")
    log.opened(head)
    stated = Checkpoint(
        format=FORMAT, log=log.name, sequence=head.sequence, hash=head.hash, time=time_text()
    )
    return _signed(stated, log)


def why_foreign(checkpoint: Checkpoint, log: AuditLog) -> str | None:
    which = f"the checkpoint at record {checkpoint.sequence}"
    if checkpoint.log != log.name:
        return f"{which} is of another log, or this one has taken that one's place"
    # Ed25519 gives the same signature each time.
    if checkpoint != _signed(checkpoint, log):
        return f"{which} was changed, or the log has another key than it had"
    return None


def _signed(stated: Checkpoint, log: AuditLog) -> Checkpoint:
    key = Ed25519PrivateKey.from_private_bytes(log.keys.signing_seed)
    fields = {name: getattr(stated, name) for name in ("format", "log", "sequence", "hash", "time")}
    signature = key.sign("\n".join(["oncopinion checkpoint", *map(str, fields.values())]).encode())
    public_key = key.public_key().public_bytes_raw()
    return Checkpoint(**fields, public_key=public_key.hex(), signature=signature.hex())
