"""Logs in the shapes that lm-evaluation-harness, Inspect and promptfoo write."""

import csv
import io
import json
import sys

import pytest

import restrap
from restrap.errors import FileError, TooLargeError
from restrap.tables.options import TableLimits
from restrap.tables.reading import read_table

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

RIGHT = {"big": [1, 1, 1, 0] * 5, "small": [1, 0, 0, 0] * 5}
TIMES = {"big": "2025-03-01T10-00-00.123456", "small": "2025-03-02T09-30-00.000017"}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def harness_samples(scores, filter="none", metric="acc", **more):
    return lines(
        {
            "doc_id": n,
            "doc": {"question": f"Question {n}", "answer": n if metric == "acc" else "four"},
            "target": str(n),
            "arguments": {"gen_args_0": {"arg_0": f"Question {n}", "arg_1": " 4"}},
            "resps": [[["-1.5", "False"]]],
            "filtered_resps": [["-1.5", "False"]],
            "filter": filter,
            "metrics": [*more, metric],
            **dict.fromkeys(["doc_hash", "prompt_hash", "target_hash"], f"{n:064x}"),
            **more,
            metric: float(score),
        }
        for n, score in enumerate(scores)
    )


def harness(folders=True):
    files = {}
    for model, right in RIGHT.items():
        start, time = f"{model}/" * folders, TIMES[model]
        files[f"{start}samples_arc_easy_{time}.jsonl"] = harness_samples(right, perplexity=-3.5)
        files[f"{start}samples_gsm8k_{time}.jsonl"] = harness_samples(
            right, "strict-match", "exact_match"
        ) + harness_samples([1] * 20, "flexible-extract", "exact_match")
    return files


def harness_results():
    return {
        f"results_{time}.json": json.dumps({"results": {}, "model_name": model})
        for model, time in TIMES.items()
    }


def inspect_log(model):
    samples = [
        {
            "id": n + 1,
            "epoch": epoch,
            "input": [{"role": "user", "content": "Add"}],
            "target": "4",
            "scores": {"match": {"value": "IC"[right]}, "rubric": {"value": {"style": "P"}}},
            "metadata": {"topic": "sums"},
        }
        for epoch in (1, 2)
        for n, right in enumerate(RIGHT[model])
    ]
    run = {"run_id": "r", "task": "sums", "model": model, "scorers": [{"name": "match"}]}
    return {"version": 2, "status": "success", "eval": run, "samples": samples, "reductions": [{}]}


def inspect_archive(log, compression=zipfile.ZIP_ZSTANDARD, finished=True):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        archive.writestr("_journal/start.json", json.dumps({"version": 2, "eval": log["eval"]}))
        for each in log["samples"]:
            archive.writestr(f"samples/{each['id']}_epoch_{each['epoch']}.json", json.dumps(each))
        if finished:
            archive.writestr("summaries.json", json.dumps(log["samples"]))
            archive.writestr("header.json", json.dumps(log | {"samples": None}))
    return file.getvalue()


def promptfoo_results():
    """As with `--repeat 2`, which gives each repeat a number of its own."""
    return [
        {
            "promptIdx": place,
            "testIdx": 2 * n + repeat,
            "provider": {"id": f"echo:{model}", "label": model},
            "prompt": {"raw": f"Add {n}", "label": "Add\n{{n}}"},
            "testCase": {"description": "Sums", "vars": {"n": n}},
            "response": {"output": "4"},
            "success": bool(right[n]),
            "score": right[n],
        }
        for n in range(20)
        for repeat in (0, 1)
        for place, (model, right) in enumerate(RIGHT.items())
    ]


def promptfoo_csv(names, cells):
    writer = csv.writer(text := io.StringIO())
    heads = [name for model in RIGHT for name in (f"[{model}] Add\n{{{{n}}}}", *names)]
    writer.writerow(["Description", "n", *heads])
    for n in sorted([*range(20)] * 2):
        answers = [cells(["FAIL", "PASS"][right[n]], f"{right[n]:.2f}") for right in RIGHT.values()]
        writer.writerow(["Sums", n, *answers[0], *answers[1]])
    return text.getvalue()


LOGS = {
    "harness": harness(),
    "harness with no folders": harness(folders=False) | harness_results(),
    "inspect json": {f"{model}.json": json.dumps(inspect_log(model), indent=2) for model in RIGHT},
    "inspect eval": {f"{model}.eval": inspect_archive(inspect_log(model)) for model in RIGHT},
    "inspect deflated, unfinished": {
        f"{model}.eval": inspect_archive(inspect_log(model), zipfile.ZIP_DEFLATED, finished=False)
        for model in RIGHT
    },
    "promptfoo json": {
        "out.json": json.dumps(
            {"evalId": "e", "results": {"version": 3, "results": promptfoo_results()}}
        )
    },
    "promptfoo lines": {"out.jsonl": lines(promptfoo_results())},
    "promptfoo csv": {
        "out.csv": promptfoo_csv(
            ["Status", "Score", "Named Scores", "Grader Reason", "Comment"],
            lambda status, score: ["4,\nI think", status, score, "", "Checked", ""],
        )
    },
    "promptfoo csv with scores in cells": {
        "out.csv": promptfoo_csv([], lambda status, score: [f"[{status}] ({score}) 4"])
    },
    "promptfoo csv with no scores": {
        "out.csv": promptfoo_csv(["Comment"], lambda status, _: [f"[{status}] 4", ""])
    },
}


def name_in(log, model):
    return f"[{model}] Add\n{{{{n}}}}" if log.startswith("promptfoo") else model


@pytest.mark.parametrize("log", LOGS)
def test_a_log_gives_a_row_for_each_answer(saved, log):
    table = read_table(saved(LOGS[log])).table
    assert table.columns[:4] == ["model", "task", "item", "score"]
    assert table.height == 80
    assert table["item"].n_unique() == (40 if log.startswith("harness") else 20)
    by_model = dict(table.group_by("model").agg("score").iter_rows())
    assert {model: sum(scores) for model, scores in by_model.items()} == {
        name_in(log, "big"): 30,
        name_in(log, "small"): 10,
    }


@pytest.mark.parametrize("log", LOGS)
def test_one_spec_ranks_the_models_of_any_log(saved, log):
    spec = {"kind": "leaderboard", **{name: name for name in ("model", "task", "item", "score")}}
    result = restrap.run(spec, read_table(saved(LOGS[log])).table)
    ranked = [(model.name, round(model.scores["mean"].value, 9)) for model in result.models]
    assert ranked == [(name_in(log, "big"), 0.75), (name_in(log, "small"), 0.25)]
    assert result.tied_for_best == [name_in(log, "big")]


def test_the_harness_keeps_its_other_scores_and_says_which_it_chose(saved):
    reading = read_table(saved(harness()))
    assert set(reading.table["task"]) == {"arc_easy", "gsm8k"}
    assert reading.table["exact_match,flexible-extract"].sum() == 40
    assert [each.message for each in reading.warnings] == [
        "Column 'score' is 'acc'. There is 'perplexity' too."
    ]


@pytest.mark.parametrize(
    ("files", "models"),
    [
        (harness(folders=False), set(TIMES.values())),
        ({f"{model}.jsonl": harness_samples(RIGHT[model]) for model in RIGHT}, set(RIGHT)),
    ],
    ids=["by time", "renamed"],
)
def test_runs_of_the_harness_with_no_folder_stay_apart(saved, files, models):
    table = read_table(saved(files)).table
    assert set(table["model"]) == models
    assert table["item"].n_unique() == table.height / 2


def test_inspects_scores_are_the_numbers_that_it_averages(saved):
    log = inspect_log("big")
    values = ["C", "P", "I", "N", True, "no", 0.25, "0.75"]
    log["samples"] = [{"id": "first", "epoch": 1}] + [
        {"id": n, "epoch": 1, "scores": {"s": {"value": value}}} for n, value in enumerate(values)
    ]
    table = read_table(saved({"log.json": json.dumps(log)})).table
    assert table["score"].to_list() == [None, 1, 0.5, 0, 0, 1, 0, 0.25, 0.75]


def test_two_logs_of_one_run_are_reported(saved):
    reading = read_table(saved(dict.fromkeys("ab", json.dumps(inspect_log("big")))))
    assert "2 files hold 'big' on 'sums'" in reading.warnings[-1].message
    assert set(reading.table["scores.rubric.style"]) == {0.5}


def test_promptfoo_providers_of_one_name_stay_apart(saved):
    results = [each | {"provider": {"id": "echo"}} for each in promptfoo_results()]
    assert read_table(saved({"out.jsonl": lines(results)})).table["model"].n_unique() == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps(inspect_log("big") | {"samples": None}), "no samples"),
        (json.dumps(inspect_log("big") | {"samples": [1]}), "log is damaged"),
        (lines([*promptfoo_results(), {}]), "log is damaged"),
        (inspect_archive(inspect_log("big")).replace(b"(\xb5/\xfd", b"oops"), "damaged"),
    ],
    ids=range(4),
)
def test_a_broken_log_is_refused(saved, content, message):
    with pytest.raises(FileError, match=message):
        read_table(saved({"log": content}))


def test_an_archive_of_inspect_is_held_to_the_limits(saved):
    paths = saved({"log.eval": inspect_archive(inspect_log("big"), finished=False)})
    with pytest.raises(TooLargeError, match="5,000"):
        read_table(paths, limits=TableLimits(max_unpacked_bytes=5000))
