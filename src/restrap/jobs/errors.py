"""The errors that only the service can meet."""

from typing import Self

from restrap.errors import InputError, RestrapError


class SetupError(RestrapError):
    code = "bad_setup"
    title = "The service is not set up to run"


class UnauthorizedError(RestrapError):
    code = "unauthorized"
    title = "The request needs a valid key"
    status = 401


class ForbiddenError(RestrapError):
    code = "forbidden"
    title = "The request comes from a place that is not allowed"
    status = 403


class NotFoundError(RestrapError):
    code = "not_found"
    title = "There is no such thing"
    status = 404

    @classmethod
    def of(cls, noun: str, name: str) -> Self:
        return cls(f"There is no {noun} {name[:100]!r}. It may have been deleted.")


class NoResultError(RestrapError):
    code = "no_result"
    title = "The job has no result"
    status = 409


class KeyReusedError(InputError):
    code = "idempotency_key_reused"
    title = "The Idempotency-Key belongs to another request"


class UnknownDatasetError(InputError):
    code = "unknown_dataset"

    @classmethod
    def named(cls, name: str) -> Self:
        advice = "Upload the file, and use the id that it is given."
        return cls(f"there is no dataset {name!r}. {advice}", field="dataset")


class OutOfMemoryError(RestrapError):
    code = "out_of_memory"
    title = "The work needs more memory than it is allowed"
    status = 422

    @classmethod
    def past(cls, limit: int, work: str = "The job") -> Self:
        return cls(
            f"{work} needed more than {limit / 2**20:,.0f} MiB of memory. "
            "Use fewer rows or columns, or raise RESTRAP_MAX_MEMORY_BYTES on the server."
        )


class QueueFullError(RestrapError):
    code = "queue_full"
    title = "Too many of your jobs are waiting"
    status = 429


class InternalError(RestrapError):
    code = "internal_error"
    title = "Restrap has a fault"

    @classmethod
    def logged(cls, work: str = "The request") -> Self:
        return cls(
            f"{work} stopped on an unexpected error. This is a fault in Restrap, "
            "not in what you sent. The server's log has the traceback."
        )


class WorkerLostError(RestrapError):
    code = "worker_lost"
    title = "The job could not be finished"


class UnavailableError(RestrapError):
    code = "unavailable"
    title = "The service cannot do this just now"
    status = 503


class MissingFileError(RestrapError):
    code = "missing_file"
    title = "A stored file is missing"
    status = 404
