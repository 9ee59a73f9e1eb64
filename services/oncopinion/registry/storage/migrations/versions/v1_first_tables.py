"""The audit log, model steps, opinions and their parts."""

import sqlalchemy as sql
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    position = sql.BigInteger().with_variant(sql.Integer, "sqlite")
    op.create_table(
        "site",
        sql.Column("log", sql.Text, primary_key=True),
        sql.Column("copy", sql.Text, nullable=False),
        sql.Column("key_check", sql.Text, nullable=False),
    )
    op.create_table(
        "audit_log",
        sql.Column("sequence", position, primary_key=True, autoincrement=False),
        sql.Column("entry", sql.Text, nullable=False),
        sql.Column("hash", sql.Text, nullable=False),
        sql.Column("seal", sql.Text, nullable=False),
    )
    op.create_table(
        "model_steps",
        sql.Column("sequence", position, sql.ForeignKey("audit_log.sequence"), primary_key=True),
    )
    op.create_table(
        "opinions",
        sql.Column("sequence", position, sql.ForeignKey("audit_log.sequence"), primary_key=True),
        sql.Column("id", sql.Text, nullable=False, unique=True),
        sql.Column("organization", sql.Text, nullable=False),
        sql.Column("request", sql.Text, unique=True),
        sql.Column("content", sql.LargeBinary),
        sql.Column("erasure", position, sql.ForeignKey("audit_log.sequence")),
    )
    op.create_index("ix_opinions_organization", "opinions", ["organization", "sequence"])
    op.create_table(
        "opinion_pixels",
        sql.Column("opinion", position, sql.ForeignKey("opinions.sequence"), primary_key=True),
        sql.Column("digest", sql.Text, primary_key=True, index=True),
    )
    op.create_table(
        "shadow_answers",
        sql.Column("opinion", position, sql.ForeignKey("opinions.sequence"), primary_key=True),
        sql.Column("digest", sql.Text, primary_key=True),
        sql.Column("organization", sql.Text, nullable=False),
        sql.Column("champion_digest", sql.Text, nullable=False),
        sql.Column("champion", sql.Text, nullable=False),
        sql.Column("champion_probability", sql.Double, nullable=False),
        sql.Column("shadow", sql.Text, nullable=False),
        sql.Column("shadow_probability", sql.Double, nullable=False),
    )
    op.create_table(
        "embeddings",
        sql.Column("opinion", position, sql.ForeignKey("opinions.sequence"), primary_key=True),
        sql.Column("digest", sql.Text, primary_key=True),
        sql.Column("vector", sql.LargeBinary, nullable=False),
    )
    op.create_table(
        "lab_reports",
        sql.Column("opinion", position, sql.ForeignKey("opinions.sequence"), primary_key=True),
        sql.Column("name", sql.Text, primary_key=True),
        sql.Column("issue", sql.Text, nullable=False),
    )
    op.create_table(
        "feedback",
        sql.Column("sequence", position, sql.ForeignKey("audit_log.sequence"), primary_key=True),
        sql.Column(
            "opinion", position, sql.ForeignKey("opinions.sequence"), nullable=False, index=True
        ),
        sql.Column("content", sql.LargeBinary, nullable=False),
    )
    op.create_table(
        "meetings",
        sql.Column("opinion", position, sql.ForeignKey("opinions.sequence"), primary_key=True),
        sql.Column("meeting", sql.Text, nullable=False, index=True),
    )
    op.create_table(
        "cards",
        sql.Column("id", sql.Text, primary_key=True),
        sql.Column(
            "opinion", position, sql.ForeignKey("opinions.sequence"), nullable=False, index=True
        ),
        sql.Column("topic", sql.Text, nullable=False, index=True),
        sql.Column("user", sql.Text, nullable=False),
        sql.Column("answered", sql.Boolean, nullable=False),
    )
    op.create_index("ix_lab_reports_name", "lab_reports", ["name", "issue"])
    not_final = sql.text("substr(issue, 1, 1) <> '1'")
    op.create_index(
        "ix_lab_reports_not_final",
        "lab_reports",
        ["name"],
        sqlite_where=not_final,
        postgresql_where=not_final,
    )
    if op.get_bind().dialect.name == "postgresql":
        # Compressing an opinion of a few kilobytes takes longer than storing it.
        op.execute("ALTER TABLE opinions SET (toast_tuple_target = 8160)")
