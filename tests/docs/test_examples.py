"""Runs the examples in the README and the manual, from a folder that has `examples/` in it."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import restrap
from restrap.kinds.catalog import KINDS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"(?:<!-- data: (\S+) -->\n)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LOCAL_SERVER = re.compile(r"(http://)?(127\.0\.0\.1|localhost):8000")
# Installing and starting servers are tested where they are built, and benchmarks take too long.
SETS_UP = re.compile(r"^(make|pip|docker|export|python|restrap (serve|api|worker)) ", re.MULTILINE)


@dataclass
class Block:
    page: Path
    data: str
    language: str
    code: str


BLOCKS = [Block(page, *found) for page in PAGES for found in FENCE.findall(page.read_text())]
SPECS = [each for each in BLOCKS if each.language == "json" and "kind" in json.loads(each.code)]
SCRIPTS = [each for each in BLOCKS if each.language == "python"]
COMMANDS = [each for each in BLOCKS if each.language == "sh" and not SETS_UP.search(each.code)]


def page_of(block):
    return block.page.stem


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("block", SPECS, ids=page_of)
def test_specs_run(block, folder):
    spec = json.loads(block.code)
    result = restrap.run(spec, block.data or None)
    assert (result.kind, result.rows_used > 0) == (spec["kind"], True)


def test_every_kind_has_a_spec_in_the_manual():
    assert {json.loads(each.code)["kind"] for each in SPECS} == set(KINDS)


@pytest.mark.parametrize("block", SCRIPTS, ids=page_of)
def test_python_runs(block, folder, service):
    names = {}
    exec(LOCAL_SERVER.sub(service.url, block.code), names)
    assert "restrap" in names


@pytest.mark.parametrize("block", COMMANDS, ids=page_of)
def test_commands_run(block, folder, service):
    earlier = [each for each in BLOCKS[: BLOCKS.index(block)] if each in SPECS]
    if earlier and earlier[-1].page == block.page:
        (folder / "gate.json").write_text(earlier[-1].code)
    strict_curl = 'curl() { command curl --noproxy "*" --fail-with-body "$@"; }\n'
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", strict_curl + LOCAL_SERVER.sub(service.url, block.code)],
        env={
            **os.environ,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RESTRAP_URL": service.url,
        },
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert '"failed"' not in done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    text = FENCE.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
