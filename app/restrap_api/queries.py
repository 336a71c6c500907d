"""Base models for query strings."""

from pydantic import ConfigDict, Field

from restrap.analysis.specs import Options


class QueryOptions(Options):
    """A whole query string. An unknown parameter is refused, with the nearest known one."""

    # FastAPI describes each parameter from its field, and not from the schema.
    model_config = ConfigDict(defer_build=False, use_attribute_docstrings=True)


class PageQuery(QueryOptions):
    limit: int = Field(default=50, ge=1, le=1000)
    """The most items to send."""
    cursor: str | None = Field(default=None, pattern=r"^[0-9]{1,15}$")
    """The `next` of the page before."""
