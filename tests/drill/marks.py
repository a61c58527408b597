"""The words by which the audit traces a text to its user, to the step that sent it, and to a secret."""

import io
import re
import zipfile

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


def text_in(content):
    """Word reports and arrays are zip files, in which no word could be found."""
    if content.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(io.BytesIO(content)) as package:
            content = b"".join(map(package.read, package.namelist()))
    return content.decode(errors="replace")
