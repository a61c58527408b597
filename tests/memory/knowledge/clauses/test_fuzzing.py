"""Any mix of numbers, headings and prose is split without a crash or a lost word, with work in step with its size."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from memory.knowledge.clauses.splitter import split
from memory.knowledge.numbering import write_chinese, write_roman
from memory.knowledge.readers.documents import RunningText, TextBlock
from tests.memory.knowledge.fuzzing import assert_linear, assert_no_word_is_lost, unique_word

OPENINGS = [
    *[
        "",
        "",
        "- ",
        "(a) ",
        "第{han}条 ",
        "第{han}条",
        "第{han}条之一 ",
        "第{han}章 ",
        "第{han}节 ",
        "{han}、",
        "（{han}）",
    ],
    *["附件{n} ", "附则", "Article {n} ", "Article {n}A ", "Article {n} bis ", "Section {n}.{m} ", "CHAPTER {roman} "],
    *["Part {roman}: ", "Schedule {n} ", "ANNEX", "§ {n} ", "{n} § ", "{n}. ", "{n} ", "{n}) ", "({n}) ", "{roman}. "],
    *["A. ", "A.{n} ", "{n}.{m} ", "{n}.{m}.", "{n}.{m}.{n}\t", "{n}.{m}.(1)\t", "ข้อ {n} ", "Contents", "目录"],
]
ENDINGS = [
    "",
    ".",
    "。",
    ":",
    "?",
    " Rules",
    "办法",
    "。第二条 应当登记",
    " and so on, as a real sentence would go on.",
]
# What the patterns for numbers look for, with digits and letters of other scripts that pass for ours.
SCRAPS = [
    *"0159.．-()（）[]§ \tAaIVCiſı第条章之十〇两、๕٣²①",
    "Article ",
    "Section ",
    "Part ",
    "ſix",
    "bis",
    "ข้อ",
    "/",
    "99999",
]

LOOKS = st.fixed_dictionaries(
    {},
    optional={
        "level": st.sampled_from([None, None, 0, 1, 2, 3]),
        "size": st.sampled_from([0, 10, 14]),
        **dict.fromkeys(("bold", "literal", "wrapped", "listed"), st.booleans()),
    },
)


@st.composite
def patterns(draw, most):
    """Lines in a few styles. Each is an opening, a step in its count, whether it has words, an ending and a look."""
    styles = st.sampled_from(draw(st.lists(st.sampled_from(OPENINGS), min_size=1, max_size=5)))
    steps, has_words = st.sampled_from([1, 1, 1, 0, 2, -1, -9999]), st.sampled_from([True, True, True, False])
    return draw(
        st.lists(st.tuples(styles, steps, has_words, st.sampled_from(ENDINGS), LOOKS), min_size=1, max_size=most)
    )


def blocks_of(pattern):
    counts, blocks = {}, []
    for index, (opening, step, has_words, ending, look) in enumerate(pattern):
        n = counts[opening] = max(counts.get(opening, 0) + step, 1)
        label = opening.format(n=n, m=index % 3 + 1, han=write_chinese(n), roman=write_roman(n))
        text = label + unique_word(index) + ending if has_words or not label else label.strip()
        blocks.append(TextBlock(text, **look))
    return blocks


def assert_splits_whole(blocks):
    document = split(RunningText(blocks))

    assert_no_word_is_lost(document, " ".join(block.text for block in blocks))


@given(patterns(most=30))
def test_no_word_is_lost_doubled_or_reordered(pattern):
    assert_splits_whole(blocks_of(pattern))


@example([(["Article ", "ſix"], {}), (["Part ", "sıx"], {})])
@given(st.lists(st.tuples(st.lists(st.sampled_from(SCRAPS), max_size=6), LOOKS), min_size=1, max_size=8))
def test_what_only_looks_like_a_number_loses_no_word(lines):
    texts = (f"{''.join(scraps)} {unique_word(index)}".strip() for index, (scraps, _) in enumerate(lines))

    assert_splits_whole([TextBlock(text, **look) for text, (_, look) in zip(texts, lines, strict=True)])


@settings(max_examples=10)
@given(patterns(most=4))
def test_the_work_grows_in_step_with_the_text(pattern):
    assert_linear(split, lambda size: RunningText(blocks_of(pattern * size)))
