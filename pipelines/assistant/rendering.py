"""Writing a report's paragraphs as Markdown or Word. In both, every paragraph's text stays text."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

from markdown_it import MarkdownIt

# Brackets are left alone, so that [1] stays readable. They make a link only before ( or :.
INLINE_MARKUP = re.compile(r"[\\`*_<|~]|&(?=#?\w+;)|(?<=\])[(:]")
BLOCK_MARKUP = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[#>+=-]))")
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Style(Enum):
    TITLE = ("# ", "Title")
    HEADING = ("## ", "Heading 1")
    SUBHEADING = ("### ", "Heading 2")
    BODY = ("", "Normal")
    BULLET = ("- ", "List Bullet")
    QUOTE = ("> ", "Quote")

    def __init__(self, markdown: str, word: str) -> None:
        self.markdown = markdown
        self.word = word


@dataclass(frozen=True)
class Paragraph:
    style: Style
    text: str


def read_markdown(markdown: str) -> Iterator[Paragraph]:
    """A model's headings, lists and paragraphs, without its links, images and emphasis."""
    tokens = MarkdownIt("commonmark", {"html": False}).parse(markdown)
    for index, token in enumerate(tokens):
        if token.type in ("fence", "code_block"):
            yield Paragraph(Style.BODY, token.content)
        elif token.type == "inline":
            parts = ("\n" if child.type.endswith("break") else child.content for child in token.children or [])
            if tokens[index - 1].type == "heading_open":
                yield Paragraph(Style.SUBHEADING, "".join(parts))
            else:
                in_list = index > 1 and tokens[index - 2].type == "list_item_open"
                yield Paragraph(Style.BULLET if in_list else Style.BODY, "".join(parts))


def to_markdown(paragraphs: Sequence[Paragraph]) -> bytes:
    return "\n".join(_markdown(paragraph) + "\n" for paragraph in paragraphs).encode()


def to_word(paragraphs: Sequence[Paragraph]) -> bytes:
    import docx  # Slow to load, and most answers have no Word report.

    document = docx.Document()
    properties = document.core_properties
    properties.title, properties.author, properties.comments = paragraphs[0].text, "Crewkeep", ""
    for paragraph in paragraphs:
        document.add_paragraph(NOT_IN_XML.sub(" ", paragraph.text).strip(), style=paragraph.style.word)
    document.save(file := io.BytesIO())
    return file.getvalue()


FORMATS: dict[str, Callable[[Sequence[Paragraph]], bytes]] = {"md": to_markdown, "docx": to_word}


def _markdown(paragraph: Paragraph) -> str:
    lines = [_escaped(line.strip()) for line in paragraph.text.splitlines() if line.strip()]
    separator = {Style.BODY: "\n\n", Style.QUOTE: "\n>\n> "}.get(paragraph.style, " ")
    return paragraph.style.markdown + separator.join(lines)


def _escaped(line: str) -> str:
    return BLOCK_MARKUP.sub(r"\1\\", INLINE_MARKUP.sub(r"\\\g<0>", line))
