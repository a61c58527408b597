"""The one level at which a failed model call is tried again. The retries of SDKs and of CrewAI are off."""

import logging
import random
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from time import monotonic, sleep, time
from typing import Any, TypeVar

import httpx
from django.conf import settings
from django.utils.text import Truncator

from memory.errors import Unavailable
from pipelines.llm.keys import redact

logger = logging.getLogger(__name__)

T = TypeVar("T")

TRANSIENT_STATUSES = {408, 429}
NAP_SECONDS = 0.5
# Rate limits count by the minute. Starting this many times longer, four waits outlast one.
RATE_LIMIT_FACTOR = 6
# DashScope's throttle also says insufficient_quota, so the code alone does not mean that the money has run out.
OUT_OF_CREDIT = re.compile(r"(?s)(?=.*insufficient_quota).*(?:openai\.com|Free allocated quota)")
# Gemini and OpenAI give the wait in the body.
STATED_WAIT = re.compile(r"(?:retryDelay\W+|(?:retry|try again) in )(\d+(?:\.\d+)?)s\b", re.IGNORECASE)
OVERFLOW = re.compile(
    r"maximum (?:context|model) length|context[ _](?:length|size|window)[ _](?:exceeded|full)|exceed_context_size"
    r"|exceeds? the (?:available |model's )?context|context length of only|(?:prompt|input) is too long"
    r"|range of input length|input token count.{0,40}exceeds|exceeded model token limit|longer than the model's"
    r" context",
    re.IGNORECASE,
)
ADVICE = {
    401: "Check the API key (CREWKEEP_LLM_API_KEY, unless the crew sets its own).",
    403: "Check the API key (CREWKEEP_LLM_API_KEY, unless the crew sets its own) and what it may use.",
    404: "Check the model's name and the server's address (CREWKEEP_LLM_MODEL, CREWKEEP_LLM_BASE_URL).",
    None: "Check that the model server is running and its address (CREWKEEP_LLM_BASE_URL).",
}


class ModelUnavailable(Unavailable):
    """The model's server refused the call, or went on failing."""


class PromptTooLong(ModelUnavailable):
    def __init__(self, cause: str) -> None:
        super().__init__(f"The prompt is over the model's maximum context length. {cause} Give the model a larger one.")


class ErrorInReply(Exception):
    """A gateway answers 200 as soon as it has passed a request on, so it can report a failure only in the body."""

    def __init__(self, error: Any) -> None:
        super().__init__(str(error))
        code = str(error.get("code") or error.get("status")) if isinstance(error, dict) else ""
        self.status_code = int(code) if re.fullmatch(r"[45]\d\d", code) else 502


@dataclass(frozen=True)
class Fault:
    """A failure on the way to a model, whichever SDK reported it. With no status, no answer came."""

    status: int | None
    message: str
    retry_after: float | None = None

    @property
    def is_transient(self) -> bool:
        if OUT_OF_CREDIT.match(self.message) or self.is_overflow:
            return False
        return self.status is None or self.status in TRANSIENT_STATUSES or self.status >= 500

    @property
    def is_overflow(self) -> bool:
        return self.status != 429 and OVERFLOW.search(self.message) is not None

    @property
    def summary(self) -> str:
        return f"answered HTTP {self.status}" if self.status else "did not answer"

    def describe(self, model: str) -> str:
        # Cut by characters, because Chinese and compact JSON have no spaces to cut at.
        cause = Truncator(" ".join(redact(self.message)[:2000].split())).chars(300, truncate="…")
        return f"The model {model} {self.summary} ({cause})."


def with_retries(
    call: Callable[[], T],
    *,
    model: str,
    wait: Callable[[float, str], None],
    handled_by_caller: Callable[[Exception, Fault], bool] = lambda error, fault: False,
) -> T:
    """Call until it works. `wait` gets the seconds and the reason. Errors that are no server's fault pass through."""
    tries = 0
    while True:
        tries += 1
        try:
            return call()
        except Exception as error:
            fault = diagnose(error)
            if fault is None or handled_by_caller(error, fault):
                raise
        delay = delay_after(fault, tries, model)
        # The server's own words may quote the prompt, so they stay out of the log.
        logger.warning("The model %s %s. Trying again in %.1f s.", model, fault.summary, delay)
        wait(delay, fault.describe(model))


def delay_after(fault: Fault, tries: int, model: str) -> float:
    longest = settings.CREWKEEP_LLM_MAX_WAIT_SECONDS
    if not fault.is_transient or tries > settings.CREWKEEP_LLM_RETRIES:
        effort = f"It was tried {tries} times." if tries > 1 else ""
        raise ModelUnavailable(" ".join(filter(None, [fault.describe(model), effort, ADVICE.get(fault.status)])))
    if fault.retry_after is None:
        # The jitter keeps workers that were refused together from coming back together.
        first = settings.CREWKEEP_LLM_BACKOFF_SECONDS * (RATE_LIMIT_FACTOR if fault.status == 429 else 1)
        return min(first * 2 ** (tries - 1) * random.uniform(0.75, 1), longest)
    if fault.retry_after > longest:
        raise ModelUnavailable(f"{fault.describe(model)} It asks to wait {fault.retry_after:.0f} s. Retry after that.")
    return fault.retry_after


def wait_watchfully(seconds: float, *, check: Callable[[], None]) -> None:
    """Wait, unless `check` raises meanwhile."""
    until = monotonic() + seconds
    while True:
        check()
        left = until - monotonic()
        if left <= 0:
            return
        sleep(min(left, NAP_SECONDS))


def diagnose(error: BaseException) -> Fault | None:
    if isinstance(error, ModelUnavailable):
        return None
    for cause in causes(error):
        status, headers = http_answer(cause)
        if status:
            stated = STATED_WAIT.search(str(cause))
            return Fault(status, str(cause), parse_retry_after(headers.get("retry-after") or (stated and stated[1])))
    lost = [
        cause for cause in causes(error) if isinstance(cause, ConnectionError | TimeoutError | httpx.TransportError)
    ]
    return Fault(None, str(lost[-1]) or type(lost[-1]).__name__) if lost else None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    # CrewAI raises some errors from themselves.
    seen = set()
    while error and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def http_answer(error: BaseException) -> tuple[int | None, Mapping[str, Any]]:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # Bedrock, through botocore
        metadata = response.get("ResponseMetadata", {})
        return metadata.get("HTTPStatusCode"), metadata.get("HTTPHeaders", {})
    status = getattr(error, "status_code", None) or getattr(response, "status_code", None)
    return status if isinstance(status, int) else None, getattr(response, "headers", None) or {}


def parse_retry_after(header: str | None) -> float | None:
    """The header holds either seconds or a date."""
    if not header:
        return None
    try:
        seconds = float(header) if header[0].isdigit() else parsedate_to_datetime(header).timestamp() - time()
    except ValueError:
        return None
    return max(seconds, 0)
