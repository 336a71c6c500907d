"""`make run`: starts `restrap serve`, sends an example through it, and stays until it stops."""

import json
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import httpx

from restrap import Client, RestrapError
from restrap.cli.display import show_result
from restrap.cli.status import tell
from restrap.jobs.settings import Settings

TABLE = "examples/mouse.csv"
SPEC = {"kind": "bootstrap", "statistics": ["mean(days)"], "by": "group"}


def main() -> int:
    command = [sys.executable, "-m", "restrap", "serve", *sys.argv[1:]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(stop, lambda *_: server.terminate())
        for line in server.stdout:
            print(line, end="", flush=True)
            if found := re.match(r"Restrap is starting at (\S+)", line):
                greet(server, found[1].replace("//0.0.0.0:", "//127.0.0.1:"))
    return server.returncode


def greet(server: "subprocess.Popen[str]", url: str) -> None:
    print("Waiting for a worker. A first start compiles the kernels, and is slow.", flush=True)
    while not is_ready(url):
        if server.poll() is not None:
            return
        time.sleep(0.2)
    key = next(iter(Settings.load().owners), "")
    try:
        with Client(url, key, retry_seconds=0) as client:
            dataset = client.upload(TABLE)
            result = client.run(SPEC, dataset)
    except RestrapError as error:
        tell(f"The example failed. {error.detail}")
        return
    print(f"\nThe days that mice lived after surgery, from {TABLE}:\n")
    show_result(result)
    print(f"\nRestrap is running at {url}, with its API docs at {url}/docs. Try:\n")
    print(request_to_try(url, dataset.id, keyed=bool(key)))
    print("\nCtrl-C stops it.", flush=True)


def is_ready(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/readyz", timeout=1, trust_env=False).is_success
    return False


def request_to_try(url: str, dataset: str, *, keyed: bool) -> str:
    spec = {"kind": "bootstrap", "dataset": dataset, "statistics": ["median(days)"]}
    key = ' -H "Authorization: Bearer $RESTRAP_API_KEY"' if keyed else ""
    headers = f"-H 'Content-Type: application/json' -H 'Prefer: wait=30'{key}"
    return f"  curl {url}/v1/jobs {headers} \\\n    -d '{json.dumps(spec)}'"


if __name__ == "__main__":
    sys.exit(main())
