"""The words by which the audit traces a text to its user, to the step that sent it, and to a secret."""

import re

MARK = re.compile(r"mark\d\dx")
STAMP = re.compile(r"mark\d\dx, step (\d+)\b")
SECRET = re.compile(r"secret\d+x")


def mark_of(user_number):
    return f"mark{user_number:02}x"


def stamp(mark, step):
    return f"{mark}, step {step}"


def secret_of(step):
    return f"secret{step}x"


def foreign_marks(mark, text):
    return set(MARK.findall(text)) - {mark}
