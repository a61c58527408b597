from collections.abc import Mapping
from typing import Any

from crewkeep_client.models import Answer, Run, Upload


class CrewkeepError(Exception):
    pass


class Unreachable(CrewkeepError):
    """The server did not answer, so the request may or may not have been carried out."""


class Refused(CrewkeepError):
    """The server's own refusal. `code` is one of the API's, such as `not_found`, and `fields` names wrong values."""

    def __init__(self, status: int, error: Mapping[str, Any]) -> None:
        super().__init__(status, error)
        self.status = status
        self.code: str = error["code"]
        self.message: str = error["message"]
        self.fields: dict[str, str] = {each["field"]: each["message"] for each in error.get("fields", ())}

    def __str__(self) -> str:
        return f"{self.message} ({self.status} {self.code})"


class WorkError(CrewkeepError):
    def __init__(self, message: str, result: Answer | Run | Upload) -> None:
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])


class Failed(WorkError):
    """The question, run or upload in `result` failed or was cancelled."""


class Unfinished(WorkError):
    """The time was up. The question, run or upload in `result` goes on."""
