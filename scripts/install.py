"""Set-up for the Makefile, with the standard library alone.

install.py packages FOLDER PIP_ARGUMENTS...
install.py programs NEEDED... [--optional OTHERS...]
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from ctypes.util import find_library
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

TOOLS = Path(".tools").absolute()
# A program from conda-forge is linked here, which make and `activate` both put on PATH.
LINKS = Path(".venv/bin").absolute()


class Program(NamedTuple):
    """A program's packages in each place that has it, and its folder when from conda-forge."""

    folder: str = ""
    conda: str = ""
    debian: str = ""
    homebrew: str = ""


PROGRAMS = {
    "redis-server": Program("redis", "redis-server", "redis-server", "redis"),
    "weed": Program("s3", "seaweedfs", homebrew="seaweedfs"),
    "chromium": Program(debian="chromium", homebrew="--cask chromium"),
    "docker-compose": Program("compose", "docker-compose", homebrew="docker-compose"),
    "Rscript": Program(
        "r",
        "r-base r-coin r-glmnet r-jsonlite",
        "r-base-core r-cran-coin r-cran-glmnet r-cran-jsonlite",
    ),
}


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Restrap needs Python 3.11 or later. Name one: make PYTHON=python3.12 ...")
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    packages = commands.add_parser("packages")
    packages.add_argument("folder", type=Path)
    packages.add_argument("wanted", nargs=argparse.REMAINDER)
    packages.set_defaults(run=install_packages)
    programs = commands.add_parser("programs")
    programs.add_argument("needed", nargs="+", choices=PROGRAMS)
    programs.add_argument("--optional", nargs="+", choices=PROGRAMS, default=[])
    programs.set_defaults(run=install_programs)
    given = vars(parser.parse_args())
    given.pop("run")(**given)


def install_packages(folder: Path, wanted: list[str]) -> None:
    pip = [str(folder / "bin/python"), "-m", "pip", "--disable-pip-version-check"]
    if not (folder / "bin/pip").exists():
        make_environment(folder)
    say(f"Installing Python packages into {folder}")
    if not run([*pip, "install", "--quiet", *wanted]):
        sys.exit("pip could not install them. Its message is above.")
    # LightGBM's wheel, unlike the others, does not bring its own OpenMP.
    needs_openmp = any(folder.glob("lib/*/site-packages/lightgbm")) and not find_library("gomp")
    if needs_openmp and shutil.which("apt-get"):
        say("Installing OpenMP")
        all(map(run, apt("libgomp1")))


def make_environment(folder: Path) -> None:
    # Debian ships this part of Python in a package of its own.
    if find_spec("ensurepip") is None and shutil.which("apt-get"):
        say("Installing Python's venv module")
        all(map(run, apt(f"python3.{sys.version_info.minor}-venv")))
    say(f"Making a virtual environment in {folder}")
    if not run([sys.executable, "-m", "venv", str(folder)]):
        sys.exit("Python could not make it. Its message is above.")


def install_programs(needed: list[str], optional: list[str]) -> None:
    for name in needed + optional:
        if is_ready(name) or install_program(name):
            continue
        advice = f"{name} is missing, and could not be installed. Put it on PATH."
        if name in needed or os.environ.get("CI") == "true":
            sys.exit(advice)
        say(f"{advice} Until then, its tests are skipped.")


def install_program(name: str) -> bool:
    for source, commands in recipes(PROGRAMS[name]):
        say(f"Installing {name} from {source}")
        if all(map(run, commands)) and is_ready(name):
            return True
    return False


def recipes(program: Program) -> Iterator[tuple[str, list[list[str]]]]:
    """The ways to install it on this machine. conda-forge is first, since it needs no root."""
    conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
    if program.conda and conda:
        create = [conda, "create", "--yes", "--quiet", "--prefix", str(TOOLS / program.folder)]
        channel = ["--override-channels", "--channel", "conda-forge"]
        yield "conda-forge", [create + channel + program.conda.split()]
    if program.debian and shutil.which("apt-get"):
        yield "Debian", apt(program.debian)
    if program.homebrew and shutil.which("brew"):
        yield "Homebrew", [["brew", "install", *program.homebrew.split()]]


def apt(packages: str) -> list[list[str]]:
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    get = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    return [[*get, "update"], [*get, "install", "--no-install-recommends", *packages.split()]]


def is_ready(name: str) -> bool:
    """Whether it is on PATH, once any copy from conda-forge has been linked there."""
    private, link = TOOLS / PROGRAMS[name].folder / "bin" / name, LINKS / name
    if private.exists() and not link.is_symlink():
        link.symlink_to(os.path.relpath(private, LINKS))
    found = shutil.which(name)
    if found and name == "Rscript":
        check = [found, "-e", "library(coin); library(glmnet); library(jsonlite)"]
        return subprocess.run(check, capture_output=True).returncode == 0
    return found is not None


def run(command: list[str]) -> bool:
    print(f"    {shlex.join(command)}", flush=True)
    return shutil.which(command[0]) is not None and subprocess.run(command).returncode == 0


def say(message: str) -> None:
    print(f"==> {message}", flush=True)


if __name__ == "__main__":
    main()
