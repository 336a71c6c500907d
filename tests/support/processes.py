"""Real Restrap processes, started for a test and always stopped."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import psutil

from tests.support.api import Api

# Without cached bytecode, every process would start by compiling all that it imports.
_NOT_INHERITED = ("RESTRAP_", "AWS_", "PYTHONDONTWRITEBYTECODE")


def wait_for(condition, seconds=60, what="the condition", pause=0.02):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(pause)
    return value


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Process:
    """A command whose output goes to a file. It inherits no Restrap or AWS setting."""

    def __init__(self, command, log_file, environment=None, cwd=None):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
        self.log_file = log_file
        log_file.parent.mkdir(parents=True, exist_ok=True)
        with log_file.open("wb") as log:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                env=inherited | {k: str(v) for k, v in (environment or {}).items()},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return self.log_file.read_text()

    def log_lines(self):
        return [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]

    def family(self):
        """The process and all its descendants."""
        if self.popen.poll() is not None:
            return []
        own = psutil.Process(self.popen.pid)
        return [each for each in (own, *own.children(recursive=True)) if is_running(each)]

    def role(self, name):
        """The running processes of one role: redis, api, reader, worker or child."""
        found = []
        for each in self.family():
            with suppress(psutil.NoSuchProcess):
                if _role(each) == name:
                    found.append(each)
        return found

    def kill(self):
        """SIGKILL the whole family at once, as a power cut would."""
        family = self.family()
        for each in family:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        self.popen.wait()
        wait_for(lambda: not any(map(is_running, family)))

    def stop(self):
        self.popen.terminate()
        try:
            return self.popen.wait(40)
        finally:
            self.kill()


class Server(Process):
    """`restrap serve` or `restrap api`, on a free port of its own unless one is given."""

    def __init__(self, arguments, log_file, environment=None, port=0):
        command = [sys.executable, "-m", "restrap", *arguments, "--port", port]
        super().__init__(command, log_file, environment)
        self.url = self._wait(lambda: re.search(r"starting at (\S+)", self.log))[1]
        self.api = Api(self.url)

    def __exit__(self, *_):
        self.api.close()
        self.stop()

    def ready(self, probe="/readyz"):
        def answers():
            with suppress(httpx.TransportError):
                return self.api.get(probe, timeout=5).is_success

        self._wait(answers)
        return self

    def _wait(self, condition):
        """A first start compiles every kernel, so wait long, but not for one that has crashed."""

        def check():
            crashes = self.log.count("Traceback (most recent call last)") - earlier
            if self.popen.poll() is not None or crashes > 4:
                raise RuntimeError(f"The service did not start:\n{self.log[-6000:]}")
            return condition()

        earlier = self.log.count("Traceback (most recent call last)")
        try:
            return wait_for(check, 290, "the service to start", pause=0.1)
        except BaseException:
            self.stop()
            raise


def serve(folder, workers=2, environment=None, port=0):
    """A `restrap serve` with its data under `folder`. Call `.ready()` to wait for its workers."""
    arguments = ["serve", "--data-dir", folder / "data", "--workers", workers]
    return Server(arguments, folder / "serve.log", environment, port)


def _role(process):
    words = process.cmdline()
    if "restrap_worker" in words:
        parent = process.parent()
        return "child" if parent and "restrap_worker" in parent.cmdline() else "worker"
    if process.name().startswith(("redis", "valkey")):
        return "redis"
    return {"restrap_api": "api", "restrap_api.sandbox": "reader"}.get("".join(words[3:4]))
