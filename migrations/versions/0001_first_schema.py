"""Datasets, jobs, models with their versions and aliases, keys, workers and orphaned files."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("filename", sa.String, nullable=False),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("columns", sa.JSON, nullable=False),
        sa.Column("path", sa.String, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_datasets"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("dataset", sa.String, index=True),
        sa.Column("version", sa.String, index=True),
        sa.Column("device", sa.String, nullable=False),
        sa.Column("idempotency_key", sa.String),
        sa.Column("parent", sa.String, sa.ForeignKey("jobs.id", name="fk_jobs_parent"), index=True),
        sa.Column("part", sa.Integer),
        sa.Column("parts", sa.Integer),
        sa.Column("status", sa.String, nullable=False, index=True),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("stage", sa.String),
        sa.Column("error", sa.JSON),
        sa.Column("result", sa.JSON),
        sa.Column("model", sa.String),
        sa.Column("output", sa.String),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("losses", sa.Integer, nullable=False),
        sa.Column("lease_until", sa.Double),
        sa.Column("publish_at", sa.Double, nullable=False),
        sa.Column("publications", sa.Integer, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sa.UniqueConstraint("idempotency_key", name="uq_jobs_idempotency_key"),
    )
    op.create_table(
        "models",
        sa.Column("name", sa.String, nullable=False),
        sa.Column("last_version", sa.Integer, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_models"),
    )
    op.create_table(
        "versions",
        sa.Column("name", sa.String, sa.ForeignKey("models.name", name="fk_versions_name"), nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("family", sa.String, nullable=False),
        sa.Column(
            "dataset", sa.String, sa.ForeignKey("datasets.id", name="fk_versions_dataset"), nullable=False, index=True
        ),
        sa.Column("job", sa.String, sa.ForeignKey("jobs.id", name="fk_versions_job"), nullable=False),
        sa.Column("folder", sa.String, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("name", "number", name="pk_versions"),
        sa.UniqueConstraint("job", name="uq_versions_job"),
    )
    op.create_table(
        "aliases",
        sa.Column("name", sa.String, nullable=False),
        sa.Column("alias", sa.String, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("name", "alias", name="pk_aliases"),
        sa.ForeignKeyConstraint(["name", "number"], ["versions.name", "versions.number"], name="fk_aliases_name"),
    )
    op.create_table(
        "keys",
        sa.Column("hash", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("scope", sa.String, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
        sa.PrimaryKeyConstraint("hash", name="pk_keys"),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("queues", sa.JSON, nullable=False),
        sa.Column("alive_until", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workers"),
    )
    op.create_table(
        "orphans",
        sa.Column("path", sa.String, nullable=False),
        sa.Column("job", sa.String),
        sa.Column("keep_until", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("path", name="pk_orphans"),
    )
