"""Failures that a person can act on. Each message names the cause and the fix, and is shown as it is."""


class CrewkeepError(Exception):
    """Commands print it without a traceback, and jobs store it as their error."""


class InvalidInput(CrewkeepError):
    pass


class TooLarge(InvalidInput):
    pass


class NotFound(CrewkeepError):
    """It does not exist, or this user may not see it. Callers cannot tell which."""


class Forbidden(CrewkeepError):
    """This user may see it, but the deed is for others."""


class Conflict(CrewkeepError):
    """The request is sound, but its subject is in the wrong state for it."""


class Unavailable(CrewkeepError):
    """An outside system failed or refused."""


class Unreachable(Unavailable):
    """It did not answer, and may in a moment. A job on a worker waits and tries again."""


def first_line(error: Exception) -> str:
    """The cause alone. A driver's later lines quote the statement, which may hold a user's text."""
    return str(error).strip().partition("\n")[0].rstrip(".")
