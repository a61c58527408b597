"""A model's Markdown as HTML that can do nothing: no markup of its own, no images, and only plain links."""

import re
from collections.abc import Mapping

import nh3
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

from pipelines.assistant.rendering import chinese_bold

MARKER = re.compile(r"\[([0-9]{1,3})\]")
TAGS = {
    *("p", "br", "hr", "blockquote", "pre", "ul", "ol", "li", "h1", "h2", "h3", "h4", "h5", "h6"),
    *("a", "code", "em", "s", "strong", "table", "thead", "tbody", "tr", "th", "td"),
}


def citation_marker(state: StateInline, silent: bool) -> bool:
    """It runs before the rule for links, so that [1](https://…) cannot pass for a citation."""
    marker = MARKER.match(state.src, state.pos, state.posMax)
    if not marker or state.linkLevel:
        return False
    url = state.env["citations"].get(int(marker[1]))
    if url is None:
        return False
    if not silent:
        state.push("link_open", "a", 1).attrs = {"href": url, "class": "cite"}
        state.push("text", "", 0).content = marker[1]
        state.push("link_close", "a", -1)
    state.pos = marker.end()
    return True


# Without references, a line that starts with "[1]:" stays in the text.
parser = MarkdownIt("js-default", {"breaks": True}).disable(["image", "reference"]).use(chinese_bold)
parser.inline.ruler.before("link", "citation", citation_marker)


def to_html(text: str, *, citations: Mapping[int, str]) -> SafeString:
    """`citations` gives the address for each number that the text may cite."""
    return mark_safe(
        nh3.clean(
            parser.render(text, {"citations": citations}),
            tags=TAGS,
            attributes={"a": {"href"}, "ol": {"start"}},
            allowed_classes={"a": {"cite"}},
            url_schemes={"http", "https", "mailto"},
            link_rel="nofollow noopener noreferrer",
        )
    )
