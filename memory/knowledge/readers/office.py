"""The ZIP package that a Word, Excel, PowerPoint or OpenDocument file is."""

import io
import posixpath
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias
from urllib.parse import unquote
from zipfile import BadZipFile, ZipFile

from lxml import etree

from memory.errors import InvalidInput
from memory.knowledge.readers.limits import check_unpacked_size

Element: TypeAlias = etree._Element

COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
ENCRYPTED = "The file is encrypted. Save a copy without the password, and load that."
_ENCRYPTED_PACKAGE = "EncryptedPackage".encode("utf-16-le")
_STRICT = re.compile(rb"http://purl\.oclc\.org/ooxml/(\w+)/(\w+(?:/extendedProperties)?)")
# The libraries have no error of their own for a damaged package: each fails where it happens to stumble.
_DAMAGE = (
    BadZipFile,
    zlib.error,
    struct.error,
    AssertionError,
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
    """The file, once it is known to be of a safe size, in the form that the libraries read."""
    if data.startswith(COMPOUND_FILE):
        if _ENCRYPTED_PACKAGE in data:
            raise InvalidInput(ENCRYPTED)
        raise InvalidInput(f"The file is in the old {suffix[:-1]} format. Open it and save it as {suffix}.")
    with explaining_damage(suffix):
        # A member cannot lie about its size: reading stops at the size that it declares.
        with ZipFile(io.BytesIO(data)) as package:
            check_unpacked_size(sum(member.file_size for member in package.infolist()))
            mended = _mended(package)
        yield mended or io.BytesIO(data)


@contextmanager
def explaining_damage(suffix: str, *errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, *errors) as error:  # type: ignore[misc]
        raise InvalidInput(f"The file is corrupt, or is not a {suffix} file. Open it and save it again.") from error


def load_xml(data: bytes) -> Element:
    return etree.fromstring(data, etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True))


def _mended(package: ZipFile) -> io.BytesIO | None:
    """Office opens Strict Open XML, and passes over a link to a part that is not there. The libraries do neither."""
    names = set(package.namelist())
    links = {name: package.read(name) for name in names if name.endswith(".rels")}
    is_strict = bool(_STRICT.search(links.get("_rels/.rels", b"")))
    changed = {name: _without_dead_links(name, xml, names) for name, xml in links.items()}
    if not is_strict and not any(changed.values()):
        return None
    file = io.BytesIO()
    with ZipFile(file, "w") as copy:
        for name in names:
            content = changed.get(name) or package.read(name)
            copy.writestr(name, _transitional(content) if is_strict and name.endswith((".xml", ".rels")) else content)
    return file


def _without_dead_links(name: str, xml: bytes, names: set[str]) -> bytes | None:
    def is_dead(link: Element) -> bool:
        target = posixpath.join("/", posixpath.dirname(posixpath.dirname(name)), link.get("Target", ""))
        part = posixpath.normpath(target).lstrip("/")
        # A missing sheet or slide is damage, and must not pass in silence.
        holds_text = link.get("Type", "").endswith(("/worksheet", "/slide", "/footnotes", "/endnotes"))
        return link.get("TargetMode") != "External" and not holds_text and names.isdisjoint({part, unquote(part)})

    root = load_xml(xml)
    dead = list(filter(is_dead, root))
    for link in dead:
        root.remove(link)
    return etree.tostring(root) if dead else None


def _transitional(xml: bytes) -> bytes:
    xml = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/\2", xml)
    return xml.replace(b"relationships/extendedProperties", b"relationships/extended-properties")
