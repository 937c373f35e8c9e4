"""The compose file's own commands, environments and health checks, as processes, with files on S3."""

import json
import os
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path
from uuid import uuid4

import polars as pl
import psutil
import pytest

from tastemix.client import Client, ServiceError

from ..paths import ROOT
from ..processes import COMMAND, eventually, free_port
from ..servers import Postgres, Seaweed, program
from ..surveys import LONG, long_table, spec, wide_table

SECRETS = {"POSTGRES_PASSWORD": uuid4().hex + "@/:", "REDIS_PASSWORD": uuid4().hex}


def configuration(environment):
    command = [program("docker-compose"), "--env-file", os.devnull, "--profile", "gpu", "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def test_there_are_no_default_secrets_and_only_the_gateway_is_published():
    for name in SECRETS:
        assert name in configuration(SECRETS | {name: ""}).stderr
    services = json.loads(configuration(SECRETS).stdout)["services"]
    assert {name: one["ports"][0]["host_ip"] for name, one in services.items() if "ports" in one} == {
        "gateway": "127.0.0.1"
    }
    assert [name for name, one in services.items() if "healthcheck" not in one] == ["migrate"]
    assert [name for name, one in services.items() if one.get("profiles")] == ["gpu-worker"]
    assert re.search(r"^USER [1-9]", (ROOT / "Dockerfile").read_text(), re.MULTILINE)


def test_the_stack_fits_and_answers_with_no_shared_disk(tmp_path):
    with ExitStack() as stack:
        s3, postgres = (
            stack.enter_context(Seaweed()),
            stack.enter_context(Postgres("tastemix", SECRETS["POSTGRES_PASSWORD"])),
        )
        postgres.new_database("tastemix")
        bucket, port = s3.new_bucket(), free_port()
        text = configuration(SECRETS | s3.environment | {"TASTEMIX_FILES_URL": bucket}).stdout
        # Containers' addresses become this machine's. 127.0.0.2 counts as beyond loopback, and stays private.
        here = {"@postgres:": "@127.0.0.1:", "@redis:": "@127.0.0.1:", "0.0.0.0": "127.0.0.2", "$$": "$"}
        here |= {"http://127.0.0.1:8000": "http://127.0.0.2:8000", "/tmp/heartbeat": str(tmp_path / "heartbeat")}
        for inside, outside in here.items():
            text = text.replace(inside, outside)
        ports = {"5432": postgres.port, "6379": free_port(), "8000": port}
        services = json.loads(re.sub(r"\b(5432|6379|8000)\b", lambda found: str(ports[found[0]]), text))["services"]

        def run(name, command=None, **options):
            (folder := tmp_path / name).mkdir(exist_ok=True)
            own = {key: value for key, value in services[name]["environment"].items() if value is not None}
            path = os.pathsep.join([str(Path(COMMAND).parent), os.environ["PATH"]])
            environment = os.environ | {"AWS_EC2_METADATA_DISABLED": "true", "PATH": path} | own
            return psutil.Popen(command or services[name]["command"], cwd=folder, env=environment, text=True, **options)

        def healthy(name):
            kind, *command = services[name]["healthcheck"]["test"]
            return (
                run(name, command if kind == "CMD" else ["sh", "-c", *command], stderr=subprocess.DEVNULL).wait() == 0
            )

        def up(name, *more):
            process = run(name, [*services[name]["command"], *more], stdout=subprocess.DEVNULL)
            stack.callback(lambda: (process.terminate(), process.wait()))

        up("redis", "--bind", "127.0.0.1")
        assert run("migrate").wait() == 0
        assert "needs an API key" in run("gateway", stderr=subprocess.PIPE).communicate(timeout=60)[1]
        create = ["tastemix", "keys", "create", "admin", "--scope", "full"]
        key = run("migrate", create, stdout=subprocess.PIPE).communicate()[0]
        assert not healthy("worker")
        up("gateway"), up("worker")
        for name in ("postgres", "redis", "worker", "gateway"):
            eventually(lambda name=name: healthy(name))

        with pytest.raises(ServiceError, match="Send an API key"):
            Client(f"127.0.0.2:{port}").models()
        client, table = Client(f"127.0.0.2:{port}", key), long_table(wide_table())
        model = client.fit(table, spec(LONG), "m")
        assert model.vot(scale=60)["mean"][0] == pytest.approx(60 * 0.09 / 0.4, rel=0.25)
        assert pl.read_parquet(model.batch(table, tmp_path / "output")).equals(model.predict(table))
        assert 'route="/vot",status="200"} 1.0' in client.connection.send("GET", "/metrics").text
        assert {"model.onnx", "output.parquet"} <= {Path(path).name for path in s3.files.find(bucket)}
        assert not any(path for name in ("gateway", "worker") for path in (tmp_path / name).iterdir())
        for path in ("/models/m/aliases/default", "/models/m:1", f"/datasets/{client.upload(table)}"):
            client.connection.send("DELETE", path)
        assert not [path for path in s3.files.find(bucket) if "/datasets/" in path or path.endswith(".onnx")]
