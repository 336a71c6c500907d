"""Reads the logs of lm-evaluation-harness, Inspect and promptfoo.

Each gives a record for every answer, which starts with `model`, `task`, `item` and `score`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

from restrap.errors import FileError
from restrap.tables.context import ReadContext, shown

Record = dict[str, Any]
Log = Iterable[Record]

COLUMNS = ("model", "task", "item", "score")
RUN = re.compile(r"_(\d{4}-\d\d-\d\dT[-\d.]*\d)\.jsonl?(?:\.gz)?$")
"""The end of a harness file's name: the time of its run."""
PROMPTFOO_CSV = re.compile(
    r'(?s)(?>(?:[^\n]*?,)??"?\[[^\]\n]{1,200}\] ).*?,"?(?:Status"?,"?Score|\[(?:PASS|FAIL|ERROR)\])'
)
_PROMPTFOO_CELL = re.compile(r"\[(PASS|FAIL|ERROR)\](?: \((-?\d+\.\d\d)[,)])?")
_NO_METRICS = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter"}
_NO_METRICS |= {"metrics", "doc_hash", "prompt_hash", "target_hash"}
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0, "yes": 1.0, "no": 0.0, "true": 1.0, "false": 0.0}


def in_lines(first: Any, records: Iterable[Any], context: ReadContext) -> Log | None:
    """The answers in a list of records that starts with `first`, if it is a log."""
    if _has(first, "doc_id", "filtered_resps"):
        return _harness(records, context)
    return _promptfoo(records) if _has(first, "testIdx", "promptIdx", "success") else None


def in_document(document: Record, context: ReadContext) -> Log | None:
    if _has(document.get("eval"), "task", "model", "run_id"):
        return _inspect(document, document.get("samples") or [], context)
    summary: Any = document.get("results")
    if _has(summary, "version", "results") and isinstance(summary["results"], list):
        return in_lines(next(iter(summary["results"]), None), summary["results"], context)
    return None


def in_archive(parts: list[str], load: Callable[[str], Any], context: ReadContext) -> Log:
    """A run of Inspect that did not finish has neither a header nor summaries of its samples."""
    if not (headers := [name for name in ("header.json", "_journal/start.json") if name in parts]):
        raise FileError("The zip is neither an xlsx workbook nor one table. Send its files.")
    whole = (load(name) for name in parts if re.fullmatch(r"samples/.*json", name))
    samples = load("summaries.json") if "summaries.json" in parts else whole
    return _inspect(load(headers[0]), samples, context)


def _has(record: Any, *keys: str) -> bool:
    return isinstance(record, dict) and all(key in record for key in keys)


def _harness(records: Iterable[Record], context: ReadContext) -> Iterator[Record]:
    """Only the path tells the model and the task: MODEL/samples_TASK_TIME.jsonl."""
    path, run = PurePosixPath(context.file.name), RUN.search(context.file.name)
    model = "/".join(path.parent.parts) or (run[1] if run else context.file.label)
    stem = RUN.sub("", path.name) if run else path.stem
    task = stem.removeprefix("samples_") if run or path.parent.parts else "samples"
    answers: dict[int, Record] = {}
    for record in records:
        metrics = [key for key in record if key not in _NO_METRICS]
        # Each further filter scores the same answer again, so it gives columns and not rows.
        if answer := answers.get(record["doc_id"]):
            answer |= {f"{key},{record.get('filter', 'other')}": record[key] for key in metrics}
            continue
        metrics.sort(key=lambda key: key not in ("acc", "exact_match"))
        score = _score(record, metrics, context)
        answers[record["doc_id"]] = record | _answer(model, task, record["doc_id"], score)
    yield from answers.values()


def _inspect(log: Record, samples: Iterable[Record], context: ReadContext) -> Iterator[Record]:
    if log.get("status") != "success":
        context.warn("unfinished_log", "The run did not finish, so it may lack some samples.")
    answers = {}  # A sample that was run again is in the log twice, and the later one counts.
    names: dict[str, None] = {}
    for sample in samples:
        scores: Record = {}
        for scorer, found in (sample.get("scores") or {}).items():
            parts = found["value"] if isinstance(found["value"], dict) else {"": found["value"]}
            for part, value in parts.items():
                scores[f"scores.{scorer}.{part}".removesuffix(".")] = _graded(value)
        names |= dict.fromkeys(scores)
        score = _score(scores, list(names), context)
        kept = ("id", "epoch", "target", "metadata", "total_time")
        answer = _answer(log["eval"]["model"], log["eval"]["task"], sample["id"], score)
        answer |= scores | {key: sample[key] for key in kept if key in sample}
        answers[sample["id"], sample["epoch"]] = answer
    if not answers:
        raise FileError("The Inspect log holds no samples. Run the task with `log_samples` on.")
    yield from answers.values()


def _graded(value: Any) -> Any:
    """The number that Inspect's own metrics take a score for."""
    if isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?", value):
        return float(value)
    return _GRADES.get(str(value), _GRADES.get(str(value).lower(), value))


def _score(record: Record, names: list[str], context: ReadContext) -> Any:
    if len(names) > 1:
        others = ", ".join(map(shown, names[1:5]))
        message = f"Column 'score' is {shown(names[0])}. There is {others} too."
        context.warn("score_chosen", message, name_file=False)
    score = record.get(names[0]) if names else None
    return float(score) if isinstance(score, bool) else score


def _answer(model: str, task: str, item: object, score: Any) -> Record:
    """Each task numbers its items afresh, so an item's name includes its task."""
    return {"model": model, "task": task, "item": f"{task}/{item}", "score": score}


def _promptfoo(records: Iterable[Record]) -> Iterator[Record]:
    """A model is a provider with a prompt. An item is a test's variables, since each repeat of a
    test has a new `testIdx`.
    """
    results, places = list(records), dict[str, set[int]]()
    for result in results:
        places.setdefault(_heading(result), set()).add(result["promptIdx"])
    for result in results:
        model, test = _heading(result), result.get("testCase", result)
        if earlier := sum(place < result["promptIdx"] for place in places[model]):
            model = f"{model} ({earlier + 1})"
        facts = {"Description": test.get("description"), **(test.get("vars") or {})}
        told = sorted(f"{name}={value}" for name, value in facts.items() if value not in ("", None))
        item = ", ".join(told) or f"test {result['testIdx']}"
        yield result | {"model": model, "task": "tests", "item": item}


def _heading(result: Record) -> str:
    provider = result["provider"]
    return f"[{provider.get('label') or provider['id']}] {result['prompt']['label']}"


def in_promptfoo_csv(names: list[str], rows: Iterable[list[str]]) -> Iterator[Record]:
    """The CSV has a row for each test, and a run of columns for each provider and prompt."""
    found = (re.fullmatch(r"(?s)\[(.+?)\] (.*)", name) for name in names)
    headings = {place: heading for place, heading in enumerate(found) if heading}
    results = []
    for test, cells in enumerate(rows):
        for place, heading in headings.items():
            if names[place + 1 : place + 3] == ["Status", "Score"]:
                status, score = cells[place + 1 : place + 3]
            else:  # Earlier versions start the output with both, or with the status alone.
                told = _PROMPTFOO_CELL.match(cells[place])
                status = told[1] if told else ""
                score = (told and told[2]) or str(int(status == "PASS"))
            if status:
                results.append(
                    {"testIdx": test, "promptIdx": place, "provider": {"id": heading[1]}}
                    | {"prompt": {"label": heading[2]}, "success": status == "PASS"}
                    | {"vars": dict(zip(names[: min(headings)], cells, strict=False))}
                    | {"score": float(score) if score else None}
                )
    yield from _promptfoo(results)
