"""The client behind a proxy that fails on cue, in front of the real service."""

import socket
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from uuid import uuid4

import pytest

import restrap
from restrap import Client
from restrap.client.errors import UnreachableError
from restrap.errors import InputError, RestrapError
from restrap.jobs.errors import NotFoundError

MOUSE = "examples/mouse.csv"
MEAN = {"kind": "bootstrap", "statistics": ["mean(days)"], "resamples": 199}
PASS, LOSE_ANSWER = "pass", "lose the answer"


class Relay(BaseHTTPRequestHandler):
    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self.headers)
        cue = self.server.cues.pop(0) if self.server.cues else PASS
        if cue not in (PASS, LOSE_ANSWER):
            return self.answer(*cue, b"<h1>Not Restrap</h1>")
        headers = dict(self.headers)
        response = self.server.api.request(self.command, self.path, headers=headers, content=body)
        return self.answer(response.status_code, {}, response.content) if cue == PASS else None

    do_GET = do_POST = do_DELETE = relay  # noqa: N815

    def answer(self, status, headers, body):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def proxy(service):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        server.api, server.cues, server.seen = service.api, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def pauses(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


def test_lost_answers_make_one_job(proxy):
    labels = {"test": uuid4().hex}
    proxy.cues += [LOSE_ANSWER, PASS, LOSE_ANSWER, (502, {}), LOSE_ANSWER]
    client = Client(proxy.url)
    assert client.run(MEAN | {"labels": labels}, MOUSE) == restrap.run(MEAN, MOUSE)
    assert not proxy.cues
    assert len(list(client.jobs(labels=labels))) == 1


def test_a_delete_whose_answer_is_lost_succeeds(proxy):
    client = Client(proxy.url)
    job = client.submit(MEAN, MOUSE)
    proxy.cues.append(LOSE_ANSWER)
    client.delete(job)
    with pytest.raises(NotFoundError):
        client.job(job)


def test_retry_after_is_honoured(proxy, pauses):
    proxy.cues += [(429, {"Retry-After": 7}), (503, {"Retry-After": 11})]
    assert Client(proxy.url).upload(MOUSE).rows == 16
    assert pauses == [7, 11]


@pytest.mark.parametrize("cue", [(503, {"Retry-After": 3600}), (500, {}), (200, {}), (302, {})])
def test_other_answers_are_not_waited_out(proxy, cue):
    proxy.cues.append(cue)
    with pytest.raises(RestrapError, match=f"answered {cue[0]}.*Check the URL"):
        Client(proxy.url).job("any")
    assert len(proxy.seen) == 1


def test_a_refusal_is_not_repeated(proxy):
    with pytest.raises(InputError):
        Client(proxy.url).submit(MEAN | {"data": {"other": [1, 2]}})
    assert len(proxy.seen) == 1


def test_the_key_comes_from_the_argument_or_the_environment(proxy, monkeypatch):
    monkeypatch.setenv("RESTRAP_API_KEY", "from-environment")
    for key in (None, "given", ""):
        Client(proxy.url, key).upload(MOUSE)
    sent = [headers["Authorization"] for headers in proxy.seen]
    assert sent == ["Bearer from-environment", "Bearer given", None]


def test_a_local_server_is_reached_without_the_system_proxy(service, proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    assert Client(service.url).upload(MOUSE).rows == 16
    assert not proxy.seen


def test_errors_show_no_secret():
    with pytest.raises(InputError) as malformed:
        Client("http://127.0.0.1", "hunter2\n")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = Client(f"http://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}", retry_seconds=0.2)
        with pytest.raises(UnreachableError, match="server is running") as unreachable:
            client.job("any")
    assert "hunter2" not in malformed.value.detail + unreachable.value.detail
