"""What a model may store: text of a known type, with something real in it."""

import json
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from memory.errors import InvalidInput
from memory.text import storable
from pipelines.artifacts.names import TEXT_TYPES, clean_name
from pipelines.llm.replies import without_fence

# What models send when they mean to fill the file in later, or copy the tool's schema.
PLACEHOLDER = re.compile(
    r"""
      [\W_]*
    | \W* (?: todo | tbd | n/a | none | null | undefined | string | text | data | placeholder
            | (?:file\s)?contents? | 内容 | 占位符? | 待补充 | 待定 | 略 ) \W*
    | (?: todo: | lorem\sipsum | (?:在此|此处)(?:填|插入|输入) ) .*
    | \W* (?:\w+\s){0,5} (?: contents? | data | json | text | report | results? | output ) \s (?:goes\s)? here \W*
    | <[^<>]*> | \$?\{+ [\w\s.-]* \}+ | \[ \s* [^\W\d] [^\[\]",]* \]
    """,
    re.IGNORECASE | re.VERBOSE,
)
MAX_PLACEHOLDER_LENGTH = 200
# The start of a cell that a spreadsheet would run, under any separator that it may assume. A number is left alone.
FORMULA = re.compile(r"""((?:^|[,;\t\r\n]) ?"?)(?=[=@]|[-+](?![\d.]*%?"?(?:$|[,;\t\r\n])))""")


@dataclass(frozen=True)
class Draft:
    name: str
    content: bytes


def check_draft(*, name: str, content: str) -> Draft:
    """Each refusal is worded for the model, which may then try again."""
    content = without_fence(storable(content))
    text = content.strip()
    if not text or (len(text) <= MAX_PLACEHOLDER_LENGTH and PLACEHOLDER.fullmatch(text)):
        raise InvalidInput("Nothing was stored: the content is empty or a placeholder. Send the complete real content.")
    name = clean_name(name, default_extension=_likely_extension(text))
    extension = PurePosixPath(name).suffix
    if extension not in TEXT_TYPES:
        raise InvalidInput(f"Nothing was stored: {extension} files are not allowed. Use {', '.join(TEXT_TYPES)}.")
    if extension == ".json" and (fault := _json_fault(text)):
        raise InvalidInput(f"Nothing was stored: the content is not valid JSON ({fault}).")
    if extension in {".csv", ".tsv"}:
        content = FORMULA.sub(r"\1'", content)
    return Draft(name, content.encode())


def _likely_extension(text: str) -> str:
    if text.startswith(("{", "[")) and not _json_fault(text):
        return ".json"
    return ".md" if text.startswith("#") else ".txt"


def _json_fault(text: str) -> str:
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        return str(error)
    return ""
