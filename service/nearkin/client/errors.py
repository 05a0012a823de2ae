"""The failures that only a client meets, and the server's own turned back into their classes."""

import httpx

from nearkin import errors
from nearkin.client.answers import Job, decode
from nearkin.errors import NearkinError


class Unreachable(NearkinError):
    """No answer came. The message says so if a write may have run."""

    code = "unreachable"


class TimedOut(NearkinError):
    """A wait ended before the work did. The work goes on."""

    code = "timed_out"


class JobFailed(NearkinError):
    """The job failed or was cancelled."""

    code = "job_failed"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        ending = f"failed: {self.job.error}" if self.job.state == "failed" else "was cancelled"
        return f"the {self.job.kind} job {ending}"


_SERVER_ERRORS = [
    kind for kind in NearkinError.__subclasses__() if kind.__module__ == errors.__name__
]
_BY_CODE = {kind.code: kind for kind in _SERVER_ERRORS}
_BY_STATUS = {kind.status: kind for kind in _SERVER_ERRORS if kind.status != 500}
_BY_STATUS |= dict.fromkeys((502, 504), errors.Unavailable)
_RAISE_THE_LIMIT = "raise the proxy's limit on a body, which in nginx is client_max_body_size"


def error_named(code: str, message: str) -> NearkinError:
    return _BY_CODE.get(code, NearkinError)(message)


def error_of(response: httpx.Response) -> NearkinError:
    """The exception for a refusal, whether it came from the server or from a proxy."""
    status = response.status_code
    try:
        problem = decode(response.content, dict[str, str], "error")
        code, message = problem["code"], problem["message"]
    except (NearkinError, KeyError):
        code = "not_nearkin"
        remedy = _RAISE_THE_LIMIT if status == 413 else "check the URL and any proxy"
        message = (
            f"{response.url.netloc.decode()} answered {status} {response.reason_phrase}, and not "
            f"as Nearkin does; {remedy}"
        )
    error = (_BY_CODE.get(code) or _BY_STATUS.get(status, NearkinError))(message)
    error.status, error.code = status, code
    if request_id := response.headers.get("X-Request-Id"):
        error.add_note(f"The server logged this request as {request_id}.")
    return error
