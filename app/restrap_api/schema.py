"""Adds to FastAPI's OpenAPI document what it cannot see: each kind's spec, result and example."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from fastapi import FastAPI
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from restrap.jobs.models import Problem
from restrap.kinds.catalog import KINDS
from restrap_api.access import KEYED

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{model}"
_IN: JsonSchemaMode = "validation"
_OUT: JsonSchemaMode = "serialization"
_KEY = {
    "type": "http",
    "scheme": "bearer",
    "description": "A secret from the server's RESTRAP_API_KEYS. A server with no keys needs none.",
}


def complete_schema(app: FastAPI) -> None:
    of_routes = app.openapi

    @cache
    def completed() -> Json:
        document = of_routes()
        _add_kinds(document["components"]["schemas"])
        _add_examples(document["paths"]["/v1/jobs"]["post"])
        _add_keys(document)
        _add_malformed(document["paths"])
        _spell_out_words(document["components"]["schemas"])
        return document

    app.openapi = completed  # type: ignore[method-assign]


def _add_kinds(schemas: Json) -> None:
    specs = {name: (kind.spec, _IN) for name, kind in KINDS.items()}
    results = {name: (kind.result, _OUT) for name, kind in KINDS.items()}
    references, definitions = models_json_schema(
        [*specs.values(), *results.values(), (Problem, _OUT)], ref_template=_REFERENCE
    )
    schemas |= definitions["$defs"]
    for title, meaning, members in (
        ("Spec", "A request for one analysis of one table.", specs),
        ("Result", "The answer to a spec.", results),
    ):
        mapping = {name: references[member]["$ref"] for name, member in members.items()}
        schemas[title] = _union(title, meaning, mapping, schemas)
    either = [{"$ref": _REFERENCE.format(model="Result")}, {"type": "null"}]
    for fields in (schemas[name]["properties"] for name in ("Job", "JobSummary")):
        _point(fields["spec"], {"$ref": _REFERENCE.format(model="Spec")})
        _point(fields["result"], {"anyOf": either})


def _union(title: str, meaning: str, mapping: Mapping[str, str], schemas: Json) -> Json:
    for reference in mapping.values():
        member = schemas[reference.rpartition("/")[2]]
        member["required"] = list(dict.fromkeys(["kind", *member.get("required", ())]))
    return {
        "title": title,
        "description": meaning,
        "oneOf": [{"$ref": reference} for reference in mapping.values()],
        "discriminator": {"propertyName": "kind", "mapping": mapping},
    }


def _point(field: Json, target: Json) -> None:
    description = field["description"]
    field.clear()
    field |= {**target, "description": description}


def _add_examples(operation: Json) -> None:
    examples = {name: kind.example() for name, kind in KINDS.items()}
    operation["requestBody"]["content"]["application/json"]["examples"] = {
        name: {"summary": f"{name}: {example['labels']['example']}", "value": example}
        for name, example in examples.items()
    }


def _add_keys(document: Json) -> None:
    document["components"]["securitySchemes"] = {"key": _KEY}
    for path, operations in document["paths"].items():
        for operation in operations.values() if path.startswith(KEYED) else ():
            operation["security"] = [{"key": []}, {}]


def _add_malformed(paths: Json) -> None:
    """The HTTP server sends this one itself, before any route is reached."""
    for operations in paths.values():
        for operation in operations.values():
            operation["responses"]["400"] = {
                "description": "The request is not valid HTTP, or its address is over 64 KiB.",
                "content": {"text/plain": {"schema": {"type": "string"}}},
            }


def _spell_out_words(node: object) -> None:
    """In a union, write `const` as `enum`, or generated clients refuse every other member."""
    if isinstance(node, dict):
        for branch in node.get("anyOf", ()):
            if "const" in branch:
                branch["enum"] = [branch.pop("const")]
        node = list(node.values())
    for child in node if isinstance(node, list) else ():
        _spell_out_words(child)
