"""Plain text, with one paragraph a line or wrapped at a margin, and with or without form feeds between pages."""

import re

from memory.knowledge.readers.documents import RunningText
from memory.knowledge.readers.lines import drop_running_lines, reflow, typed_lines
from memory.knowledge.readers.markdown import read_markdown

_MARKDOWN_TITLE = re.compile(r"\s*#{1,3} \S.*\n *\n")


def read_text(text: str) -> RunningText:
    if _MARKDOWN_TITLE.match(text):
        return read_markdown(text)
    pages = text.split("\f")
    numbered = [typed_lines(page, number if len(pages) > 1 else None) for number, page in enumerate(pages, start=1)]
    if len(pages) > 1:
        numbered = drop_running_lines(numbered)
    return RunningText(reflow([line for page in numbered for line in page], typed=True))
