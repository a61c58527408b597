"""Markdown, which is rendered to HTML and read as that."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from lxml.html.defs import tags
from markdown_it import MarkdownIt
from markdown_it.token import Token

from memory.knowledge.prose import clean, shorten
from memory.knowledge.readers.documents import RunningText
from memory.knowledge.readers.html import html_blocks
from memory.knowledge.readers.html_elements import load_html
from memory.knowledge.readers.limits import MAX_NESTING, check_nesting

_FRONT_MATTER = re.compile(r"\s*--- *\n((?:[\w-]+:.*\n)(?:(?:[\w-]+:|[ \t#]|- ).*\n|\n){0,200}?)--- *\n")
_TITLE = re.compile(r"^title:(.+)", re.MULTILINE)
_TAG = re.compile(r"</?([A-Za-z][\w-]*)")


def read_markdown(text: str) -> RunningText:
    title = ""
    if front_matter := _FRONT_MATTER.match(text):
        text = text[front_matter.end() :]
        stated = _TITLE.search(front_matter[1])
        title = stated[1] if stated else ""
    return RunningText(html_blocks(load_html(_render(text))), stated_title=shorten(clean(title).strip("\"'")))


def _render(text: str) -> str:
    # In a policy an indent is layout, not code. "[1]: ..." is a note to keep, not the target of a link.
    markdown = MarkdownIt("commonmark", {"breaks": True, "maxNesting": MAX_NESTING + 2})
    markdown.enable(["table", "strikethrough"]).disable(["code", "reference"])
    markdown.add_render_rule("html_inline", _render_html)
    markdown.add_render_rule("html_block", _render_html)
    tokens = markdown.parse(text)
    # Past its own limit the parser drops text without a word.
    check_nesting(max((token.level for token in tokens), default=0))
    return markdown.renderer.render(tokens, markdown.options, {})


def _render_html(renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    """Keep a placeholder, such as <name>, which a browser would hide as an unknown element."""
    source = tokens[index].content
    tag = _TAG.match(source.lstrip())
    return escape(source) if tag and tag[1].lower() not in tags else source
