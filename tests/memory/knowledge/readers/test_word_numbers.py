"""Any numbering that a Word file may define is read without a crash or a lost word, with work in step with its size."""

from docx.oxml import parse_xml
from hypothesis import given, settings
from hypothesis import strategies as st

from memory.knowledge.readers.word_numbers import Numbering
from memory.knowledge.readers.word_styles import Styles
from tests.memory.knowledge.fuzzing import assert_linear, assert_no_word_is_lost, unique_word
from tests.support.documents import NAMESPACES, paragraph, read, word

FORMATS = [
    *[
        "decimal",
        "decimalZero",
        "upperRoman",
        "lowerLetter",
        "upperLetter",
        "cardinalText",
        "ordinal",
        "bullet",
        "none",
    ],
    *["chineseCounting", "ideographTraditional", "decimalEnclosedCircle", "thaiNumbers", "unheardOf"],
]
TEXTS = ["%1.", "%1.%2", "%1.%2.%3", "(%3)", "Article %1", "第%1章", "第%2条", "%9", "%0%", "", " ", "\uf0b7"]
NUMBERS = st.sampled_from([1, 1, 1, 0, 2, 27, 3999, 9999, 2**31 - 1, -1])
DEPTHS = st.sampled_from([0, 0, 1, 1, 2, 8, 9, -1])
IDS = st.integers(0, 2)


def element(name, attributes, *children):
    return st.builds(lambda named, *inner: f"<w:{name} {named}>{''.join(inner)}</w:{name}>", attributes, *children)


def attribute(name, values):
    return values.map(f'w:{name}="{{}}"'.format)


def value(name, values):
    return element(name, attribute("val", values))


def maybe(part):
    return part | st.just("")


def several(part):
    return st.lists(part, max_size=3).map("".join)


LEVEL = element(
    "lvl",
    attribute("ilvl", DEPTHS),
    maybe(value("start", NUMBERS)),
    maybe(value("numFmt", st.sampled_from(FORMATS))),
    maybe(value("lvlText", st.sampled_from(TEXTS))),
    maybe(value("lvlRestart", DEPTHS) | value("isLgl", IDS) | value("pStyle", st.just("Heading1"))),
)
OVERRIDE = element("lvlOverride", attribute("ilvl", DEPTHS), maybe(value("startOverride", NUMBERS)), maybe(LEVEL))
LINK = st.just("") | value("styleLink", IDS) | value("numStyleLink", IDS)
SCHEMES = [element("abstractNum", attribute("abstractNumId", st.just(n)), LINK, LEVEL, several(LEVEL)) for n in (0, 1)]
LISTS = [element("num", attribute("numId", st.just(n)), value("abstractNumId", IDS), several(OVERRIDE)) for n in (1, 2)]
NUMBERING = st.tuples(*SCHEMES, *LISTS).map("".join)
PROPERTIES = st.tuples(
    st.sampled_from(["", "", '<w:pStyle w:val="Heading1"/>']),
    element("numPr", st.just(""), maybe(value("ilvl", DEPTHS)), value("numId", st.sampled_from([1, 1, 2, 2, 0, 3]))),
).map("".join)


@settings(max_examples=25)
@given(NUMBERING, st.lists(st.tuples(PROPERTIES, st.sampled_from(["", " goes on."])), min_size=1, max_size=12))
def test_no_word_is_lost_whatever_the_numbering(numbering, lines):
    body = [paragraph(unique_word(index) + ending, properties) for index, (properties, ending) in enumerate(lines)]

    document = read(word(*body, numbering=numbering), "rules.docx")

    assert_no_word_is_lost(document, "".join(body))


@settings(max_examples=15)
@given(NUMBERING, st.lists(PROPERTIES, min_size=1, max_size=3))
def test_the_work_grows_in_step_with_the_paragraphs_and_the_lists(numbering, pattern):
    def xml(content):
        return parse_xml(f"<w:root {NAMESPACES}>{content}</w:root>")

    def of_size(size):
        return xml(numbering * size), xml("".join(paragraph("Text", properties) for properties in pattern) * size)

    def count(parts):
        definitions, body = parts
        numbers = Numbering(definitions, Styles(xml("")))
        return [numbers.next_label(each, "") for each in body]

    assert_linear(count, of_size)
