import subprocess
import sys
from datetime import date
from uuid import uuid4

import numpy as np
import pandas as pd
import polars as pl
import pytest

import restrap
from restrap import Client
from restrap.client.errors import JobCancelledError
from restrap.errors import FileError, InputError, JobTimeoutError, RestrapError
from restrap.jobs.errors import KeyReusedError, NotFoundError
from restrap.kinds.catalog import KINDS
from restrap.tables.options import ReadOptions

MOUSE = "examples/mouse.csv"
MEAN = {"kind": "bootstrap", "statistics": ["mean(days)"], "resamples": 199}
ENDLESS = MEAN | {"resamples": 999_999}
LONG = {"days": np.random.default_rng(0).normal(size=100_000)}
AWKWARD = {
    "days": [0.1 + 0.2, 1e-300, None, 4.0, 2**-40, 7.5],
    "code": ["007", "NA", "007", "NA", "007", "NA"],
    "when": [date(2024, 3, day) for day in (6, 5, 4, 3, 2, 1)],
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_the_local_result(client, kind):
    example = KINDS[kind].example()
    assert client.run(example) == restrap.run(example)


@pytest.mark.parametrize("form", [dict, pl.DataFrame, pl.LazyFrame, pd.DataFrame])
def test_frames_keep_their_types_and_digits(client, form):
    spec = MEAN | {"by": "code", "prepare": {"order_by": "when"}}
    assert client.run(spec, form(AWKWARD)) == restrap.run(spec, AWKWARD)


def test_a_spec_may_be_a_model_and_data_a_dataset(client):
    dataset = client.upload(MOUSE)
    spec = KINDS["bootstrap"].spec(statistics=["mean(days)"], resamples=199)
    assert (dataset.name, dataset.rows) == ("mouse.csv", 16)
    assert client.run(spec, dataset) == restrap.run(MEAN, MOUSE)
    assert client.run(MEAN | {"dataset": dataset.id}) == restrap.run(MEAN, MOUSE)


def test_read_options_reach_the_server(client, tmp_path):
    path = tmp_path / "export.csv"
    path.write_text("days;code\n1,500;1\n-999;2\n?!;3\n2,500;4\n")
    options = ReadOptions(decimal=",", missing=["-999", "?!"], text=["code"])
    dataset = client.upload(path, options, name="März & more")
    assert dataset.name == "März & more"
    assert [column.missing for column in dataset.columns] == [2, 0]
    assert client.run(MEAN, dataset).estimates[0].value == 2


def test_a_guess_about_a_file_warns_as_it_does_locally(client, tmp_path):
    path = tmp_path / "twice.csv"
    path.write_text("days,x,x\n1,2,3\n4,5,6\n9,8,7\n")
    with pytest.warns(UserWarning, match="twice.csv") as local:
        restrap.run(MEAN, path)
    with pytest.warns(UserWarning, match="twice.csv") as remote:
        client.run(MEAN, path)
    assert [str(each.message) for each in remote] == [str(each.message) for each in local]


@pytest.mark.parametrize(
    ("spec", "data"),
    [
        (MEAN | {"statistics": ["mean(dyas)"]}, MOUSE),
        (MEAN | {"resampels": 9}, MOUSE),
        (MEAN | {"strata": "nothing"}, MOUSE),
        (MEAN, {"days": [1, 2], "other": [1]}),
        (MEAN, {"days": [1, 2, float("inf")]}),
        (MEAN, "examples/missing.csv"),
    ],
)
def test_errors_are_the_local_ones(client, spec, data):
    with pytest.raises(InputError) as local:
        restrap.run(spec, data)
    with pytest.raises(InputError) as remote:
        client.run(spec, data)
    assert type(remote.value) is type(local.value)
    assert (remote.value.detail, remote.value.field) == (local.value.detail, local.value.field)


def test_a_file_that_is_no_table_is_a_file_error(client, tmp_path):
    (tmp_path / "report.pdf").write_bytes(b"%PDF-1.7\n")
    with pytest.raises(FileError, match="PDF"):
        client.upload(tmp_path / "report.pdf")


def test_a_failed_job_raises_its_own_error(client):
    with pytest.raises(JobTimeoutError, match="timeout_seconds"):
        client.run(ENDLESS | {"timeout_seconds": 0.01}, LONG)


def test_a_job_outlasts_a_wait_and_can_be_cancelled(client):
    job = client.submit(ENDLESS, LONG)
    with pytest.raises(TimeoutError, match=job.id):
        client.wait(job, timeout=0)
    assert not client.job(job.id).ended
    assert client.cancel(job).status == "cancelled"
    with pytest.raises(JobCancelledError):
        client.result(job.id)


def test_an_interrupted_run_cancels_its_job(client):
    labels = {"test": uuid4().hex}

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.run(ENDLESS | {"labels": labels}, LONG, progress=interrupt)
    assert [job.status for job in client.jobs(labels=labels)] == ["cancelled"]


def test_progress_rises_to_one(client):
    seen = []
    client.run(MEAN | {"resamples": 9_999}, LONG, progress=seen.append)
    assert seen == sorted(seen)
    assert seen[-1] == 1


def test_tables_are_the_local_ones(client):
    job = client.wait(client.submit(MEAN, MOUSE))
    local = restrap.compute(MEAN, MOUSE).tables
    assert set(job.tables) == set(local)
    assert client.table(job, "replicates").equals(local["replicates"]())


def test_listing_filters_and_turns_pages(client):
    dataset = client.upload({"days": [1, 2, 3], uuid4().hex: [0, 0, 0]})
    ids = [client.submit(MEAN | {"labels": {"n": f"&{n % 2}"}}, dataset).id for n in range(52)]
    assert [job.id for job in client.jobs(dataset=dataset)] == ids[::-1]
    assert [job.id for job in client.jobs(dataset=dataset, labels={"n": "&1"})] == ids[::-2]
    assert not list(client.jobs(dataset=dataset.id, kind="jackknife"))


def test_a_key_names_one_job(client):
    key = f"nächtlich {uuid4()}"
    assert client.submit(MEAN, MOUSE, key=key).id == client.submit(MEAN, MOUSE, key=key).id
    with pytest.raises(KeyReusedError):
        client.submit(MEAN | {"seed": 1}, MOUSE, key=key)


def test_deleting(client):
    dataset = client.upload({"days": [1, 2, 3], uuid4().hex: [0, 0, 0]})
    job = client.wait(client.submit(MEAN, dataset))
    assert client.dataset(dataset.id) in client.datasets()
    client.delete(job)
    client.delete_dataset(dataset)
    for look in (lambda: client.delete(job), lambda: client.dataset(dataset)):
        with pytest.raises(NotFoundError):
            look()


@pytest.mark.parametrize("template", ["../datasets/{}", "..", "", "{}?x", "%2e%2e/datasets/{}"])
def test_an_id_cannot_reach_another_route(client, template):
    dataset = client.upload(MOUSE)
    with pytest.raises(RestrapError):
        client.delete(template.format(dataset.id))
    assert client.dataset(dataset).rows == 16


def test_the_client_loads_nothing_heavy(service):
    program = (
        "import sys, restrap\n"
        "from restrap.kinds.catalog import KINDS\n"
        f"client = restrap.Client({service.url!r})\n"
        f"client.run({MEAN!r}, {{'days': [1, 2, 4]}})\n"
        "[(kind.spec(**kind.example()), kind.result) for kind in KINDS.values()]\n"
        "print({'celery', 'numba', 'redis', 'scipy.stats', 'sklearn'} & set(sys.modules))"
    )
    ended = subprocess.run([sys.executable, "-Werror", "-c", program], capture_output=True)
    assert (ended.stdout, ended.stderr) == (b"set()\n", b"")


@pytest.mark.parametrize("url", ["localhost:8000", "", "ftp://127.0.0.1", "http://127.0.0.1:port"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(InputError, match="url: give the server's address"):
        Client(url)
