"""A worker records why it cannot run jobs, and a job keeps its request as it was written."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("workers", sa.Column("fault", sa.String))
    op.add_column("jobs", sa.Column("written_request", sa.JSON(none_as_null=True)))
