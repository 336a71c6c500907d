"""A receiver of webhooks on loopback, which checks signatures with no code of the service's."""

import base64
import hashlib
import hmac
import json
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

from tests.support.processes import wait_for


def secret_of(name):
    return "whsec_" + base64.b64encode(hashlib.sha256(name.encode()).digest()).decode()


@dataclass(frozen=True)
class Delivery:
    path: str
    headers: dict
    body: bytes

    @property
    def message(self):
        return json.loads(self.body)

    def is_signed_by(self, secret):
        key = base64.b64decode(secret.removeprefix("whsec_"))
        head = f"{self.headers['webhook-id']}.{self.headers['webhook-timestamp']}."
        signature = base64.b64encode(hmac.new(key, head.encode() + self.body, "sha256").digest())
        return f"v1,{signature.decode()}" in self.headers["webhook-signature"].split(" ")


class Receiver(ThreadingHTTPServer):
    """Answers 204, unless `answers` has a list of `(status, headers)` or "hang" for the path."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.deliveries, self.answers, self.closing = [], {}, Event()
        Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def of(self, job):
        return [each for each in list(self.deliveries) if each.message["id"] == job]

    def wait_for(self, job, times=1):
        wait_for(lambda: len(self.of(job)) >= times, what=f"{times} webhooks")
        return self.of(job)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers["content-length"])
        if len(body := self.rfile.read(length)) < length:
            return  # The sender was killed.
        answer = (self.server.answers.get(self.path) or [(204, {})]).pop(0)
        self.server.deliveries.append(Delivery(self.path, dict(self.headers), body))
        if answer == "hang":
            self.server.closing.wait()
            return
        with suppress(ConnectionError):
            self.send_response(answer[0])
            for name, value in answer[1].items():
                self.send_header(name, value)
            self.end_headers()

    def log_message(self, *_):
        pass
