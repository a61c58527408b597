"""Checks on the ZIP package that a Word or Excel file is."""

import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from zipfile import BadZipFile, ZipFile

from memory.errors import InvalidInput
from memory.knowledge.parsing.limits import check_unpacked_size

_COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
# The libraries have no error of their own for a damaged package: each fails where it happens to stumble.
_DAMAGE = (
    BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    SyntaxError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    RuntimeError,
    OverflowError,
)


@contextmanager
def office_package(data: bytes, *, suffix: str) -> Iterator[io.BytesIO]:
    """The file, once it is known to be of a safe size. Damage that is met while reading it is explained."""
    if data.startswith(_COMPOUND_FILE):
        if _ENCRYPTED in data:
            raise InvalidInput("The file is encrypted. Save a copy without the password, and load that.")
        raise InvalidInput(f"The file is in the old {suffix[:-1]} format. Open it and save it as {suffix}.")
    try:
        # A member cannot lie about its size: reading stops at the size that it declares.
        with ZipFile(io.BytesIO(data)) as package:
            check_unpacked_size(sum(member.file_size for member in package.infolist()))
        yield io.BytesIO(data)
    except _DAMAGE as error:
        raise InvalidInput(f"The file is corrupt, or is not a {suffix} file. Open it and save it again.") from error
