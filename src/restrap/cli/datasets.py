"""`restrap datasets`: upload, list, show and delete the datasets on a server."""

import argparse
from itertools import islice
from typing import TYPE_CHECKING

from restrap.cli import inputs
from restrap.cli.remote import Commands, add_command, add_group, add_list_options, local_time
from restrap.cli.status import Exit
from restrap.reports.text import printable

if TYPE_CHECKING:
    from restrap.client import Client
    from restrap.jobs.models import Dataset


def register(commands: Commands) -> None:
    group = add_group(commands, "datasets", "Upload, list, show or delete a server's datasets.")

    upload = add_command(group, "upload", _upload, "Store a table, and print its id.")
    upload.add_argument("paths", metavar="DATA", nargs="+", help="files, or addresses to fetch")
    upload.add_argument("--name", help="what to call it [the file's name]")
    inputs.add_reading_options(upload)

    add_list_options(add_command(group, "list", _list, "List yours, newest first."), "their name")

    show = add_command(group, "show", _show, "Show a dataset's size and columns.")
    show.add_argument("id", metavar="ID")
    show.add_argument("--json", action="store_true", help="print JSON")

    delete = add_command(group, "delete", _delete, "Delete datasets.")
    delete.add_argument("ids", metavar="ID", nargs="+")


def _upload(client: "Client", given: argparse.Namespace) -> Exit:
    options = inputs.reading_options(given, given.paths)
    print(printable(inputs.upload(client, given.paths, options, given.name).id))
    return Exit.DONE


def _list(client: "Client", given: argparse.Namespace) -> Exit:
    from restrap.cli import display

    datasets = list(islice(client.datasets(q=given.search), given.limit))
    if given.json:
        display.show_json(datasets)
    elif datasets:
        display.show_table([_fields(dataset) for dataset in datasets])
    else:
        print("No datasets.")
    return Exit.DONE


def _show(client: "Client", given: argparse.Namespace) -> Exit:
    from restrap.cli import display

    dataset = client.dataset(given.id)
    if given.json:
        display.show_json(dataset)
    else:
        display.show_fields(_fields(dataset))
        print()
        display.show_table([column.model_dump(exclude={"doubt"}) for column in dataset.columns])
        inputs.tell_warnings(dataset.warnings)
    return Exit.DONE


def _delete(client: "Client", given: argparse.Namespace) -> Exit:
    for each in given.ids:
        client.delete_dataset(each)
        print(printable(f"{each} deleted"))
    return Exit.DONE


def _fields(dataset: "Dataset") -> dict[str, object]:
    return {
        "id": dataset.id,
        "name": dataset.name,
        "rows": dataset.rows,
        "columns": len(dataset.columns),
        "created": local_time(dataset.created_at),
    }
