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


def test_a_submitted_job_is_found_with_its_answer(command, client, service, tmp_path):
    data = tmp_path / f"{uuid4()}.csv"
    data.write_text("days\n1\n2\n6\n9\n")
    id = command("jobs", "submit", data, MEAN).out.strip()
    job = client.wait(id)
    listed = command("jobs", "list", "--search", data.stem).out
    assert all(each in listed for each in (id, data.name, job.summary))
    assert [each.result for each in client.jobs(q=data.stem, results=True)] == [job.result]
    refused = command("jobs", "submit", data, MEAN, "--notify", f"{service.url}/hook")
    assert refused.code == 2
    assert "RESTRAP_WEBHOOK_URLS" in refused.err


def test_datasets_are_uploaded_found_shown_and_deleted(command, client):
    name = str(uuid4())
    id = command("datasets", "upload", "examples/mouse.csv", "--name", name, "--missing", name).out
    id = id.strip()
    (found,) = json.loads(command("datasets", "list", "--search", name, "--json").out)
    assert (found["id"], found["options"]) == (id, {"missing": [name]})
    assert all(each in command("datasets", "show", id).out for each in (name, "16", "days"))
    assert command("datasets", "delete", id).code == 0
    assert command("datasets", "list", "--search", name).out == "No datasets.\n"


def test_only_a_server_that_lists_an_address_fetches_it(command, client, service):
    address = f"{service.url}/a.csv"
    assert "Give --url" in command("run", address, MEAN).err
    assert "switched off" in command("run", address, MEAN, "--url", service.url).err
