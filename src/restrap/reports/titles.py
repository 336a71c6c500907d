"""What to call a job, from its spec alone, so that it has a name before it has a result."""

from collections.abc import Mapping
from typing import Any

from restrap.reports.text import shown
from restrap.reports.wording import listing

# The first of these fields that a spec has says what the job is about.
_SUBJECTS = {
    "statistics": "{}",
    "statistic": "{}",
    "column": "Mean of {}",
    "predictions": "Scores of {}",
    "target": "Predicting {}",
}


def title_of(spec: Mapping[str, Any], dataset_name: str | None = None) -> str:
    """Labels play no part: they stay on a spec that is edited into another job.

    >>> title_of({"kind": "bootstrap", "statistics": ["mean(mpg)"], "by": "origin"}, "cars.csv")
    'mean(mpg) by origin · cars.csv'
    >>> title_of({"kind": "pp_clustering"})
    'Pursuit clustering'
    """
    subjects = (form.format(_names(spec[it])) for it, form in _SUBJECTS.items() if spec.get(it))
    kind = spec["kind"].replace("pp_", "pursuit_").replace("_", " ").capitalize()
    subject = next(subjects, kind) + (f" by {_names(spec['by'])}" if spec.get("by") else "")
    return shown(subject, 96) + (f" · {shown(dataset_name, 50)}" if dataset_name else "")


def _names(given: Any) -> str:
    if isinstance(given, str):
        return given
    names = [each["name"] if isinstance(each, Mapping) else each for each in given]
    return listing(names, 3) if names[1:] else str(names[0])
