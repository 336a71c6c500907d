"""`restrap jobs`: submit, list, show, cancel and delete the jobs on a server."""

import argparse
from itertools import islice
from typing import TYPE_CHECKING

from restrap.cli import gate, inputs
from restrap.cli.remote import Commands, add_command, add_group, add_list_options, local_time
from restrap.cli.status import Exit
from restrap.reports.text import printable

if TYPE_CHECKING:
    from restrap.client import Client
    from restrap.jobs.models import JobSummary


def register(commands: Commands) -> None:
    group = add_group(commands, "jobs", "Submit, list, show, cancel or delete a server's jobs.")

    submit = add_command(group, "submit", _submit, "Queue a job, and print its id at once.")
    submit.add_argument("--notify", metavar="URL", help="have the server post here when it ends")
    inputs.add_job_options(submit)

    listing = add_command(group, "list", _list, "List your jobs, newest first.")
    listing.add_argument("--status", help="queued, running, succeeded, failed or cancelled")
    listing.add_argument("--kind", help="only jobs of this kind")
    listing.add_argument("--dataset", metavar="ID", help="only jobs on this dataset")
    listing.add_argument(
        "--label", metavar="NAME=VALUE", type=_label, action="append", help="only jobs with this"
    )
    add_list_options(listing, "their labels or dataset's name")

    show = add_command(group, "show", _show, "Show a job, with its result if it has one.")
    show.add_argument("id", metavar="ID")
    show.add_argument("--wait", action="store_true", help="until it ends; --require implies this")
    show.add_argument("--all-rows", action="store_true", help="print the report's tables whole")
    gate.add_options(show)
    show.add_argument("--json", action="store_true", help="print JSON")

    add_command(group, "cancel", _cancel, "Stop jobs.").add_argument("ids", metavar="ID", nargs="+")
    delete = add_command(group, "delete", _delete, "Delete jobs, with their results.")
    delete.add_argument("ids", metavar="ID", nargs="+")


def _submit(client: "Client", given: argparse.Namespace) -> Exit:
    spec, data, options = inputs.job_of(given)
    dataset = inputs.upload(client, data, options) if data else None
    print(printable(client.submit(spec, dataset, notify=given.notify).id))
    return Exit.DONE


def _list(client: "Client", given: argparse.Namespace) -> Exit:
    from restrap.cli import display

    labels = dict(given.label or ())
    found = client.jobs(
        q=given.search, status=given.status, kind=given.kind, dataset=given.dataset, labels=labels
    )
    jobs = list(islice(found, given.limit))
    if given.json:
        display.show_json(jobs)
    elif jobs:
        display.show_table([_fields(job) | {"summary": _summary(job)} for job in jobs])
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
        display.show_fields(_fields(job))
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


def _fields(job: "JobSummary") -> dict[str, object]:
    return {
        "id": job.id,
        "kind": job.kind,
        "status": f"running {job.progress:.0%}" if job.status == "running" else job.status,
        "created": local_time(job.created_at),
        "dataset": job.dataset_name,
        "labels": ", ".join(f"{name}={value}" for name, value in job.labels.items()) or None,
    }


def _summary(job: "JobSummary") -> str | None:
    return job.error.detail if job.error else job.summary


def _label(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("should read NAME=VALUE")
    return name, value
