"""A client that a stock generator makes from the OpenAPI document runs jobs."""

import json
import subprocess
from pathlib import Path

import pytest

import restrap
from restrap.kinds.catalog import KINDS

MOUSE = Path("examples/mouse.csv").absolute()
PREAMBLE = """
import json, sys
from restrap_client import Client, models
from restrap_client.api.datasets import upload_dataset
from restrap_client.api.jobs import get_job, submit_job
from restrap_client.types import File

client = Client(sys.argv[1], raise_on_unexpected_status=True, httpx_args={"trust_env": False})

def run(spec):
    job = submit_job.sync(client=client, body=spec)
    job = get_job.sync(job.id, client=client, prefer="wait=60")
    print(json.dumps(job.result.to_dict()))
"""


@pytest.fixture(scope="module")
def generated(program, service, tmp_path_factory):
    """Runs Python with the generated client, and returns the results that it prints."""
    generator = Path(program("openapi-python-client")).resolve()
    folder = tmp_path_factory.mktemp("generated")
    # It knows no type of image, and has to be told that SVG is text.
    config = {"post_hooks": [], "content_type_overrides": {"image/svg+xml": "text/plain"}}
    (folder / "config.json").write_text(json.dumps(config))
    options = ["--meta", "none", "--config", "config.json", "--output-path", "restrap_client"]
    document = Path("openapi/openapi.json").absolute()
    generate = [generator, "generate", "--fail-on-warning", "--path", document, *options]
    subprocess.run(generate, cwd=folder, check=True)

    def use(code):
        python = [generator.with_name("python"), "-", service.url]
        printed = subprocess.check_output(python, input=PREAMBLE + code, cwd=folder, text=True)
        return [json.loads(line) for line in printed.splitlines()]

    return use


def test_it_uploads_a_table_and_runs_a_job(generated):
    (result,) = generated(
        f"dataset = upload_dataset.sync(client=client, body=File(open({str(MOUSE)!r}, 'rb')))\n"
        "run(models.BootstrapSpec(kind='bootstrap', dataset=dataset.id, statistics=['sd(days)']))"
    )
    spec = {"kind": "bootstrap", "statistics": ["sd(days)"]}
    assert result == restrap.run(spec, MOUSE).model_dump()


def test_it_writes_and_reads_every_kind(generated):
    lines = [
        f"run(models.{kind.spec.__name__}.from_dict({kind.example()!r}))" for kind in KINDS.values()
    ]
    assert [result["kind"] for result in generated("\n".join(lines))] == list(KINDS)


def test_it_reads_a_number_where_a_word_could_stand(generated):
    spec = {"kind": "bootstrap", "statistics": ["mean(x)"], "data": {"x": [1, 2, 6, 9]}}
    specs = [spec | {"resamples": resamples} for resamples in (500, "auto")]
    results = generated("\n".join(f"run(models.BootstrapSpec.from_dict({s!r}))" for s in specs))
    assert results == [restrap.run(each).model_dump() for each in specs]
