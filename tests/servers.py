"""Real PostgreSQL, Redis and S3 servers on loopback. Tests start their own, so that they may also stop them."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import httpx
import psycopg
import redis
import s3fs

from .conftest import missing
from .processes import eventually, free_port


def program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    return shutil.which(name) or (debian and str(debian[-1])) or missing(f"{name} is not installed")


class Server:
    user = None
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp())

    def run(self, *command, **options):
        return subprocess.Popen(list(map(str, command)), cwd=self.folder, user=self.user, **options)

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = self.run(*self.command(), stdout=log, stderr=log)

        def answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            with suppress(psycopg.OperationalError, redis.RedisError):
                return self.answers()

        eventually(answers)

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)


class Postgres(Server):
    user = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None  # it refuses to run as root
    stop_signal = signal.SIGQUIT  # as in a crash

    def __init__(self, owner="postgres", password=None):
        initdb = program("initdb")
        super().__init__()
        self.login = {"host": "127.0.0.1", "port": self.port, "user": owner, "password": password, "dbname": "postgres"}
        if self.user:
            shutil.chown(self.folder, self.user)
        (self.folder / "password").write_text(password or "unused")
        options = "-A", "scram-sha-256" if password else "trust", "--pwfile", "password", "--no-sync", "-E", "UTF8"
        assert self.run(initdb, "-D", "cluster", "-U", owner, *options, stdout=subprocess.DEVNULL).wait() == 0

    def command(self):
        return program("postgres"), "-D", "cluster", "-h", "127.0.0.1", "-p", self.port, "-k", self.folder, "-F"

    def answers(self):
        psycopg.connect(**self.login).close()
        return True

    def new_database(self, name=None):
        name = name or f"test_{uuid4().hex}"
        with psycopg.connect(**self.login, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql+psycopg://{self.login['user']}@127.0.0.1:{self.port}/{name}"


class Redis(Server):
    stop_signal = signal.SIGKILL

    def __init__(self):
        self.program = program("redis-server")
        super().__init__()
        self.url = f"redis://127.0.0.1:{self.port}"

    def command(self):
        return self.program, "--bind", "127.0.0.1", "--port", self.port, "--appendonly", "yes"

    def answers(self):
        with redis.Redis.from_url(self.url) as connection:
            return connection.ping()

    def flush(self):
        with redis.Redis.from_url(self.url) as connection:
            connection.flushall()


class Seaweed(Server):
    """An S3 server."""

    stop_signal = signal.SIGKILL

    def __init__(self):
        self.program = program("weed")
        super().__init__()
        key, secret, self.endpoint = uuid4().hex, uuid4().hex, f"http://127.0.0.1:{self.port}"
        identity = {"name": "tests", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        self.environment = {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": secret,
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.files = s3fs.S3FileSystem(key=key, secret=secret, endpoint_url=self.endpoint, use_listings_cache=False)
        parts = ("master.port", "volume.port", "filer.port")
        self.ports = [
            f"-{name}={free_port()}" for name in (*parts, *(f"{part}.grpc" for part in parts), "s3.port.grpc")
        ]

    def command(self):
        quiet = "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"
        sockets = f"-s3.localSocket={self.folder}/s3.sock", f"-filer.localSocket={self.folder}/filer.sock"
        store = "-dir=.", "-master.volumeSizeLimitMB=64", "-volume.max=50", "-volume.minFreeSpace=0"
        return (
            self.program,
            "server",
            "-s3",
            "-s3.config=s3.json",
            f"-s3.port={self.port}",
            *self.ports,
            *quiet,
            *sockets,
            *store,
        )

    def answers(self):
        return httpx.get(self.endpoint, trust_env=False).status_code == 403

    def new_bucket(self):
        self.files.mkdir(name := f"test-{uuid4().hex}")
        return f"s3://{name}/tastemix"
