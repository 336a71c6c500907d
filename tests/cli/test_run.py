import json
import os
import pty
import subprocess
import sys

import numpy as np
import pytest

import restrap
from restrap.cli.inputs import READ_OPTIONS
from restrap.kinds.catalog import KINDS
from restrap.tables.options import ReadOptions

MOUSE = "examples/mouse.csv"
MEAN = {"kind": "bootstrap", "statistics": ["mean(days)"], "resamples": 199}


@pytest.fixture(params=["here", "on a server"])
def run(request, command):
    where = [] if request.param == "here" else ["--url", request.getfixturevalue("service").url]
    return lambda *arguments: command("run", *arguments, *where)


def gate(*models):
    """Against `old`: `good` errs half as much, `twin` all but the same, and `bad` twice as much."""
    error = np.random.default_rng(0).normal(size=200)
    sizes = {"truth": 0, "old": 1, "good": 0.5, "twin": 1.001, "bad": 2}
    data = {name: (np.arange(200) + size * error).tolist() for name, size in sizes.items()}
    spec = {"truth": "truth", "predictions": ["old", *models], "margin": 0.1, "resamples": 999}
    return {"kind": "score_predictions", "data": data, **spec}


def test_json_is_the_result(run):
    ended = run(MOUSE, MEAN, "--json")
    assert (ended.code, ended.err) == (0, "")
    assert json.loads(ended.out) == restrap.run(MEAN, MOUSE).model_dump()


def test_several_files_are_stacked_or_joined(run, tmp_path):
    for name, rows in {"old": "1,1\n2,2\n3,6\n", "new": "3,9\n1,2\n2,4\n"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "run.csv").write_text(f"id,days\n{rows}")
    files = [tmp_path / "old" / "run.csv", tmp_path / "new" / "run.csv"]
    spec = {"kind": "jackknife", "statistics": ['mean(days, where=file == "new/run")']}
    assert json.loads(run(*files, spec, "--json").out)["estimates"][0]["value"] == 5
    spec["statistics"] = ['mean(col("new/run.days") * col("old/run.days"))']
    found = json.loads(run(*files, "--join", "id", spec, "--json").out)
    assert found["estimates"][0]["value"] == pytest.approx(64 / 3)


def test_the_table_shows_the_estimate(run):
    (line,) = (line for line in run(MOUSE, MEAN).out.splitlines() if line.startswith("mean(days)"))
    assert "69.6" in line


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_shown(command, kind):
    ended = command("run", KINDS[kind].example())
    assert (ended.code, ended.err) == (0, "")
    assert 2 < len(ended.out.splitlines()) < 150


def test_read_options_are_used(run, tmp_path):
    path = tmp_path / "export.csv"
    path.write_text("days;x;x\n1,500;1;1\n-999;2;2\n2,500;3;3\n")
    ended = run(path, MEAN, "--json", "--decimal", ",", "--missing=-999")
    assert json.loads(ended.out)["estimates"][0]["value"] == 2
    assert ended.err.startswith("restrap: warning: ")


def test_every_read_option_has_a_flag():
    assert list(READ_OPTIONS) == list(ReadOptions.model_fields)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([MOUSE, MEAN | {"statistics": ["mean(dyas)"]}], "Did you mean 'days'?"),
        ([MOUSE, {"kind": "bootstarp"}], "Did you mean 'bootstrap'?"),
        ([MOUSE, "missing.json"], "'missing.json' cannot be opened"),
        ([MOUSE, MOUSE], "is not JSON"),
        (["missing.csv", MEAN], "'missing.csv' cannot be opened"),
        ([MEAN], "There is no table"),
        ([MOUSE, MEAN, "--date-order", "dym"], "date_order"),
        ([MEAN, "--sheet", "one"], "for reading DATA"),
        ([MOUSE, MEAN, "--require", "better"], "no comparisons"),
        ([gate("good"), "--model", "good"], "narrows `--require`"),
        ([gate("good"), "--require", "better", "--model", "god"], "Did you mean 'good'?"),
        ([gate("good"), "--require", "better", "--metric", "mae"], "no comparison is of 'mae'"),
    ],
)
def test_bad_input_exits_with_2(run, arguments, cause):
    ended = run(*arguments)
    assert ended.code == 2
    assert cause in ended.err


@pytest.mark.parametrize(
    ("models", "options", "code"),
    [
        (["bad"], [], 0),
        (["good"], ["--require", "better"], 0),
        (["twin"], ["--require", "better"], 3),
        (["good", "twin"], ["--require", "non_inferior"], 0),
        (["good", "bad"], ["--require", "non_inferior"], 3),
        (["good", "bad"], ["--require", "better", "--model", "good"], 0),
    ],
)
def test_a_verdict_sets_the_exit_code(run, models, options, code):
    ended = run(gate(*models), "--json", *options)
    assert ended.code == code
    assert json.loads(ended.out)["comparisons"]
    assert (f"{models[-1]!r} against 'old'" in ended.err) == (code == 3)


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_users_text_stays_text(run, options):
    name = "\x1b]0;x\x07\x9b2J\n::error::[bold]:smile:\u202e"
    data = {"days": [1, 2, 3, 4, 5, 7], name: [name] * 3 + ["[/]"] * 3}
    shown = run(MEAN | {"data": data, "by": name}, *options)
    refused = run(MEAN | {"data": data, "statistics": [f"mean({name})"]})
    assert (shown.code, refused.code) == (0, 2)
    assert "[bold]:smile:" in shown.out
    assert "[/]" in shown.out
    for line in (shown.out + refused.err).split("\n"):
        assert line.isprintable()
        assert not line.lstrip().startswith("::")


def test_a_terminal_gets_a_bar_and_a_pipe_gets_only_the_result():
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "restrap", "run", MOUSE, "-", "--json"]
    spec = json.dumps(MEAN).encode()
    ended = subprocess.run(command, input=spec, stdout=subprocess.PIPE, stderr=terminal, check=True)
    drawn = os.read(screen, 10_000).decode().split("\r")
    os.close(screen)
    os.close(terminal)
    assert json.loads(ended.stdout)["rows_used"] == 16
    assert drawn[1].endswith("0%")
    assert drawn[-2].isspace()


@pytest.mark.parametrize("arguments", [[], ["run"], ["jobs", "list"], ["serve"]])
def test_help_loads_no_library(arguments):
    command = [sys.executable, "-Ximporttime", "-m", "restrap", *arguments, "--help"]
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "argparse" in loaded
    assert not loaded & {"httpx", "numpy", "polars", "pydantic", "rich"}


def test_no_kind_loads_scikit_learn_before_a_model_needs_it():
    code = (
        "import sys; from restrap.kinds.catalog import KINDS\n"
        "for kind in KINDS.values(): kind.analysis\n"
        "print({'pandas', 'scipy.stats', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"set()\n"
