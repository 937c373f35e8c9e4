"""Settings are read from `TASTEMIX_*` environment variables. The defaults need no other server."""

from pathlib import Path
from typing import Literal

from pydantic import PositiveFloat, PositiveInt, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict
from sqlalchemy import URL


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TASTEMIX_", env_ignore_empty=True, hide_input_in_errors=True)

    data_dir: Path = Path("tastemix-data")
    database_url: str | None = None
    broker_url: str | None = None
    files_url: str | None = None
    host: str = "127.0.0.1"
    processes: PositiveInt = 1
    heavy_requests: PositiveInt = 2
    cached_models: PositiveInt = 32
    cached_megabytes: PositiveFloat = 512
    max_queued_jobs: PositiveInt = 1000
    log_level: Literal["debug", "info", "warning"] = "info"
    queue: Literal["both", "cpu", "gpu"] = "both"
    concurrency: PositiveInt = 1
    lease_seconds: PositiveFloat = 20
    max_attempts: PositiveInt = 3
    job_deadline_seconds: PositiveFloat = 24 * 3600
    start_seconds: PositiveFloat = 120
    job_megabytes: PositiveFloat | None = None
    heartbeat_file: Path | None = None
    batch_rows: PositiveInt = 500_000

    @field_validator("data_dir")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().resolve()

    @property
    def on_loopback(self) -> bool:
        return self.host in ("127.0.0.1", "localhost", "::1")

    def queues(self, has_gpu: bool) -> list[str]:
        """List the queues that a worker takes jobs from."""
        if self.queue != "both":
            return [self.queue]
        return ["cpu", "gpu"] if has_gpu else ["cpu"]

    def embedded(self, name: str) -> Path:
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.data_dir / name

    def sqlite_url(self, name: str) -> str:
        return URL.create("sqlite", database=str(self.embedded(name))).render_as_string()

    def environment(self) -> dict[str, str]:
        """Write these settings as environment variables, for another process."""
        values = self.model_dump(exclude_none=True)
        return {f"TASTEMIX_{name.upper()}": str(value) for name, value in values.items()}
