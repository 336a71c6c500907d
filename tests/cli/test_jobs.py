import json
from uuid import uuid4

import numpy as np
import pytest

from restrap import Client
from restrap.kinds.catalog import KINDS

MEAN = {"kind": "bootstrap", "statistics": ["mean(days)"], "resamples": 199}


@pytest.fixture
def client(service, monkeypatch):
    monkeypatch.setenv("RESTRAP_URL", service.url)
    return Client(service.url)


def test_list_filters_and_limits(command, client):
    labels = {"test": f"a={uuid4()}", "note": "\x1b[2J[red]"}
    ids = [client.submit(MEAN | {"labels": labels}, "examples/mouse.csv").id for _ in range(3)]
    mine = ["jobs", "list", "--label", f"test={labels['test']}"]
    listed = json.loads(command(*mine, "--limit", 2, "--json").out)
    assert [job["id"] for job in listed] == ids[:0:-1]
    assert all(each in command(*mine).out for each in [*ids, r"\x1b[2J[red]"])
    assert command(*mine, "--status", "failed").out == "No jobs.\n"
    assert command(*mine, "--status", "faild").code == 2


def test_show_waits_for_the_result(command, client):
    job = client.submit(MEAN, "examples/mouse.csv")
    shown = command("jobs", "show", job.id, "--wait")
    assert shown.code == 0
    assert all(each in shown.out for each in (job.id, "succeeded", "69.6"))
    assert json.loads(command("jobs", "show", job.id, "--json").out)["result"]["rows_used"] == 16


def test_show_can_fail_on_a_verdict(command, client):
    example = KINDS["score_predictions"].example()
    forward = client.submit(example | {"margin": 0.5})
    backward = client.submit(example | {"baseline": example["predictions"][-1]})
    assert command("jobs", "show", forward.id, "--require", "non_inferior").code == 0
    assert command("jobs", "show", backward.id, "--require", "better").code == 3


def test_cancel_then_delete(command, client):
    job = client.submit(MEAN | {"resamples": 999_999}, {"days": np.arange(100_000.0)})
    assert command("jobs", "show", job.id).code == 0
    assert command("jobs", "cancel", job.id).out == f"{job.id} cancelled\n"
    assert command("jobs", "show", job.id, "--require", "better").code == 1
    assert command("jobs", "delete", job.id).code == 0
    missing = command("jobs", "show", job.id)
    assert missing.code == 1
    assert "There is no job" in missing.err
