"""The OpenAPI document describes what the service really does."""

import subprocess
import sys

import jsonschema_rs
import pytest

from restrap.kinds.catalog import KINDS

CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
)


@pytest.fixture(scope="module")
def document(service):
    return service.api.get("/openapi.json").json()


@pytest.mark.parametrize("union", ["Spec", "Result"])
def test_specs_and_results_are_told_apart_by_kind(document, union):
    schema = document["components"]["schemas"][union]
    assert list(schema["discriminator"]["mapping"]) == list(KINDS)
    assert len(schema["oneOf"]) == len(KINDS)


def test_every_field_is_described_and_no_two_models_share_a_name(document):
    schemas = document["components"]["schemas"]
    assert not [name for name in schemas if "__" in name]
    bare = [
        f"{name}.{field}"
        for name, schema in schemas.items()
        for field, about in schema.get("properties", {}).items()
        if not {"description", "const", "$ref"} & about.keys()
    ]
    assert bare == []


@pytest.mark.parametrize("kind", KINDS)
def test_each_example_and_its_job_fit_the_schema(api, document, kind):
    body = document["paths"]["/v1/jobs"]["post"]["requestBody"]["content"]["application/json"]
    example = body["examples"][kind]["value"]
    for name, value in (("Spec", example), ("Job", api.ended(api.submit(example)))):
        schema = {"$ref": f"#/components/schemas/{name}", "components": document["components"]}
        jsonschema_rs.Draft202012Validator(schema).validate(value)


def test_schemathesis_finds_no_500_and_nothing_outside_the_schema(service, tmp_path):
    options = {
        "checks": ",".join(CHECKS),
        "phases": "examples,fuzzing,stateful",
        "max-examples": 20,
        "seed": 0,
        "workers": 1,
        "suppress-health-check": "all",
        "request-timeout": 90,
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{service.url}/openapi.json"]
    flags = [f"--{name}={value}" for name, value in options.items()]
    run = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True)
    for status in ("queued", "running"):  # Later tests need the workers.
        for job in service.api.get("/v1/jobs", params={"status": status}).json()["items"]:
            service.api.delete(f"/v1/jobs/{job['id']}")
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-2000:]
