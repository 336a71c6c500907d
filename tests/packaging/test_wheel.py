"""The wheel, installed outside the checkout beside the libraries that are already here."""

import json
import subprocess
import sys
import sysconfig
import tomllib
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PACKAGES = ["src/restrap", "app/restrap_api", "worker/restrap_worker"]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", *OFFLINE, "--no-build-isolation", "-w", folder, "."], check=True)
    return next(folder.glob("*.whl"))


def test_it_holds_every_file_of_the_packages(wheel):
    expected = {
        path.relative_to(package.parent).as_posix()
        for package in map(Path, PACKAGES)
        for path in package.rglob("[!.]*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    with ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_its_command_runs_a_job_elsewhere(wheel, service, tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    subprocess.run([*PIP, "--python", python, "install", *OFFLINE, wheel], check=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    where = "import restrap_api, restrap_worker, restrap; print(restrap.__file__)"
    assert str(site) in subprocess.check_output([python, "-c", where], cwd=tmp_path, text=True)

    (tmp_path / "days.csv").write_text("days\n1\n2\n6\n")
    (tmp_path / "spec.json").write_text('{"kind": "jackknife", "statistics": ["mean(days)"]}')
    run = [python.with_name("restrap"), "run", "days.csv", "spec.json", "--json"]
    result = json.loads(subprocess.check_output([*run, "--url", service.url], cwd=tmp_path))
    assert result["estimates"][0]["value"] == 3


@pytest.mark.parametrize("group", [None, "dev", "generator", "peers"])
def test_the_pins_meet_pyproject(group):
    """If this fails, run `make pins`."""
    project = tomllib.loads(Path("pyproject.toml").read_text())
    wanted = project["dependency-groups"].get(group, [])
    if group in (None, "dev"):
        wanted += project["project"]["dependencies"]
    lines = Path(f"requirements-{group}.txt" if group else "requirements.txt").read_text()
    pins = dict(line.split()[0].split("==") for line in lines.splitlines())
    for each in map(Requirement, wanted):
        assert pins[canonicalize_name(each.name)] in each.specifier
