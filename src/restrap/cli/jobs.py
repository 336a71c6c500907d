"""`restrap jobs`: list, show, cancel and delete the jobs on a server."""

import argparse
import os
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any

from restrap.cli import gate
from restrap.cli.status import Exit
from restrap.reports.text import printable

if TYPE_CHECKING:
    from restrap.client import Client
    from restrap.jobs.models import JobSummary

Action = Callable[["Client", argparse.Namespace], Exit]


def register(commands: "argparse._SubParsersAction[Any]") -> None:
    summary = "List, show, cancel or delete the jobs on a server."
    parser = commands.add_parser("jobs", help=summary, description=summary)
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    listing = _command(actions, "list", _list, "List your jobs, newest first.")
    listing.add_argument("--status", help="queued, running, succeeded, failed or cancelled")
    listing.add_argument("--kind", help="only jobs of this kind")
    listing.add_argument("--dataset", metavar="ID", help="only jobs on this dataset")
    listing.add_argument(
        "--label", metavar="NAME=VALUE", type=_label, action="append", help="only jobs with this"
    )
    listing.add_argument("--limit", metavar="N", type=_count, default=20, help="[%(default)s]")

    show = _command(actions, "show", _show, "Show a job, with its result if it has one.")
    show.add_argument("id", metavar="ID")
    show.add_argument("--wait", action="store_true", help="until it ends; --require implies this")
    show.add_argument("--all-rows", action="store_true", help="print the report's tables whole")
    gate.add_options(show)
    for each in (listing, show):
        each.add_argument("--json", action="store_true", help="print JSON")

    _command(actions, "cancel", _cancel, "Stop jobs.").add_argument("ids", metavar="ID", nargs="+")
    delete = _command(actions, "delete", _delete, "Delete jobs, with their results.")
    delete.add_argument("ids", metavar="ID", nargs="+")


def _command(
    actions: "argparse._SubParsersAction[argparse.ArgumentParser]",
    name: str,
    action: Action,
    summary: str,
) -> argparse.ArgumentParser:
    def run(given: argparse.Namespace) -> Exit:
        from restrap.client import Client

        with Client(given.url) as client:
            return action(client, given)

    parser = actions.add_parser(name, help=summary, description=summary)
    parser.add_argument(
        "--url",
        default=os.environ.get("RESTRAP_URL") or "http://127.0.0.1:8000",
        help="the server, with any key in RESTRAP_API_KEY [RESTRAP_URL, or port 8000 here]",
    )
    parser.set_defaults(run=run)
    return parser


def _list(client: "Client", given: argparse.Namespace) -> Exit:
    from restrap.cli import display

    labels = dict(given.label or ())
    found = client.jobs(status=given.status, kind=given.kind, dataset=given.dataset, labels=labels)
    jobs = list(islice(found, given.limit))
    if given.json:
        display.show_json(jobs)
    elif jobs:
        display.show_table([_summary(job) for job in jobs])
    else:
        print("No jobs.")
    return Exit.DONE


def _show(client: "Client", given: argparse.Namespace) -> Exit:
    from restrap.cli import display

    gate.check_options(given)
    job = client.wait(given.id) if given.wait or given.require else client.job(given.id)
    if given.json:
        display.show_json(job)
    else:
        display.show_fields(_summary(job))
    if not job.ended:
        return Exit.DONE
    result = client.result(job)
    if not given.json:
        print()
        display.show_result(result, all_rows=given.all_rows)
    return gate.judge(result, given)


def _cancel(client: "Client", given: argparse.Namespace) -> Exit:
    for job in map(client.cancel, given.ids):
        print(printable(f"{job.id} {job.status}"))
    return Exit.DONE


def _delete(client: "Client", given: argparse.Namespace) -> Exit:
    for each in given.ids:
        client.delete(each)
        print(printable(f"{each} deleted"))
    return Exit.DONE


def _summary(job: "JobSummary") -> dict[str, object]:
    return {
        "id": job.id,
        "kind": job.kind,
        "status": f"running {job.progress:.0%}" if job.status == "running" else job.status,
        "created": f"{job.created_at.astimezone():%Y-%m-%d %H:%M}",
        "labels": ", ".join(f"{name}={value}" for name, value in job.labels.items()) or None,
    }


def _label(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("should read NAME=VALUE")
    return name, value


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise argparse.ArgumentTypeError("should be a whole number, below a billion")
    return int(text)
