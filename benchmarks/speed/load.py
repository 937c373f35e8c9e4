"""HTTP load from wrk, which must be installed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

_SCRIPT = """
local requests, turn = {}, 0
init = function()
  for line in io.lines(os.getenv("REQUESTS")) do
    local path, body = line:match("(%S+) (.*)")
    requests[#requests + 1] = wrk.format("POST", path, {["Content-Type"] = "application/json"}, body)
  end
end
request = function()
  turn = turn % #requests + 1
  return requests[turn]
end
done = function(all, latency)
  local e = all.errors
  print(all.requests / all.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


class Load(NamedTuple):
    per_second: float
    median: float  # milliseconds
    slowest_percent: float
    errors: float


def load(url: str, requests: list[tuple[str, Any]], connections: int, seconds: int) -> Load:
    """POST each (path, body) in turn."""
    program = shutil.which("wrk") or sys.exit("This needs wrk: apt install wrk.")
    with TemporaryDirectory() as folder:
        script, listed = Path(folder, "script.lua"), Path(folder, "requests")
        script.write_text(_SCRIPT)
        listed.write_text("".join(f"{path} {json.dumps(body)}\n" for path, body in requests))
        command = [program, "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", script, url]
        printed = subprocess.run(command, env={"REQUESTS": str(listed)}, capture_output=True, text=True, check=True)
    return Load(*map(float, printed.stdout.splitlines()[-1].split()))
