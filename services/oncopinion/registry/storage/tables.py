"""The registry's tables. A change here needs a migration."""

import sqlalchemy as sql

schema = sql.MetaData()

# In SQLite, only an INTEGER key is the row's own id.
_POSITION = sql.BigInteger().with_variant(sql.Integer, "sqlite")

# One row. `key_check` tells whether a key is the one that this log was written with.
# `copy` is new after a restore, when the former database may still be in use.
site = sql.Table(
    "site",
    schema,
    sql.Column("log", sql.Text, primary_key=True),
    sql.Column("copy", sql.Text, nullable=False),
    sql.Column("key_check", sql.Text, nullable=False),
)

audit_log = sql.Table(
    "audit_log",
    schema,
    sql.Column("sequence", _POSITION, primary_key=True, autoincrement=False),
    sql.Column("entry", sql.Text, nullable=False),
    sql.Column("hash", sql.Text, nullable=False),
    sql.Column("seal", sql.Text, nullable=False),
)

# The records that are steps of a model. What is served is computed from them alone.
model_steps = sql.Table(
    "model_steps",
    schema,
    sql.Column("sequence", sql.ForeignKey("audit_log.sequence"), primary_key=True),
)

# An erased opinion keeps its row, which then names the record of its erasure.
opinions = sql.Table(
    "opinions",
    schema,
    sql.Column("sequence", sql.ForeignKey("audit_log.sequence"), primary_key=True),
    sql.Column("id", sql.Text, nullable=False, unique=True),
    sql.Column("organization", sql.Text, nullable=False),
    sql.Column("request", sql.Text, unique=True),
    sql.Column("content", sql.LargeBinary),
    sql.Column("erasure", sql.ForeignKey("audit_log.sequence")),
    sql.Index("ix_opinions_organization", "organization", "sequence"),
)

opinion_pixels = sql.Table(
    "opinion_pixels",
    schema,
    sql.Column("opinion", sql.ForeignKey("opinions.sequence"), primary_key=True),
    sql.Column("digest", sql.Text, primary_key=True, index=True),
)

shadow_answers = sql.Table(
    "shadow_answers",
    schema,
    sql.Column("opinion", sql.ForeignKey("opinions.sequence"), primary_key=True),
    sql.Column("digest", sql.Text, primary_key=True),
    sql.Column("organization", sql.Text, nullable=False),
    sql.Column("champion_digest", sql.Text, nullable=False),
    sql.Column("champion", sql.Text, nullable=False),
    sql.Column("champion_probability", sql.Double, nullable=False),
    sql.Column("shadow", sql.Text, nullable=False),
    sql.Column("shadow_probability", sql.Double, nullable=False),
)


embeddings = sql.Table(
    "embeddings",
    schema,
    sql.Column("opinion", sql.ForeignKey("opinions.sequence"), primary_key=True),
    sql.Column("digest", sql.Text, primary_key=True),
    sql.Column("vector", sql.LargeBinary, nullable=False),
)

NOT_FINAL = sql.text("substr(issue, 1, 1) <> '1'")
# `name` is a keyed digest. `issue` sorts the issues of one report.
lab_reports = sql.Table(
    "lab_reports",
    schema,
    sql.Column("opinion", sql.ForeignKey("opinions.sequence"), primary_key=True),
    sql.Column("name", sql.Text, primary_key=True),
    sql.Column("issue", sql.Text, nullable=False),
    sql.Index("ix_lab_reports_name", "name", "issue"),
    sql.Index(
        "ix_lab_reports_not_final", "name", sqlite_where=NOT_FINAL, postgresql_where=NOT_FINAL
    ),
)

feedback = sql.Table(
    "feedback",
    schema,
    sql.Column("sequence", sql.ForeignKey("audit_log.sequence"), primary_key=True),
    sql.Column("opinion", sql.ForeignKey("opinions.sequence"), nullable=False, index=True),
    sql.Column("content", sql.LargeBinary, nullable=False),
)

# A keyed digest of the meeting that the latest feedback names.
meetings = sql.Table(
    "meetings",
    schema,
    sql.Column("opinion", sql.ForeignKey("opinions.sequence"), primary_key=True),
    sql.Column("meeting", sql.Text, nullable=False, index=True),
)

cards = sql.Table(
    "cards",
    schema,
    sql.Column("id", sql.Text, primary_key=True),
    sql.Column("opinion", sql.ForeignKey("opinions.sequence"), nullable=False, index=True),
    sql.Column("topic", sql.Text, nullable=False, index=True),
    sql.Column("user", sql.Text, nullable=False),
    sql.Column("answered", sql.Boolean, nullable=False),
)

# Erasure empties all of these, so a table added later cannot be forgotten.
PARTS_OF_AN_OPINION = [table for table in schema.sorted_tables if "opinion" in table.c]
# SQLite lets a tampered row hold any type.
STORED_CONTENT = sql.cast(opinions.c.content, sql.LargeBinary).label("content")
