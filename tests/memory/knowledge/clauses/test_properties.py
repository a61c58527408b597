"""Seeded random documents and damaged files."""

import random
from contextlib import suppress

import pytest

from memory.errors import InvalidInput
from memory.knowledge.embedding import PIECE_SIZE, split_pieces
from memory.knowledge.numbering import write_chinese, write_roman
from memory.knowledge.parsing import parse
from tests.memory.knowledge.fuzzing import assert_no_word_is_lost, unique_word
from tests.support.documents import excel, labels, page, paragraph, pdf, read, word

OPENINGS = [
    *["", "", "", "", "- ", "(a) ", "第{han}条 ", "第{han}条", "第{han}条之一 ", "第{han}章 ", "第{han}节 ", "{han}、"],
    *["（{han}）", "附件{n} ", "Article {n} ", "Section {n}.{m} ", "CHAPTER {roman} ", "Schedule {n} ", "§ {n} "],
    *["{n} § ", "{n}. ", "{n} ", "{n}.{m} ", "{n}.{m}.{n}\t", "{n}.{m}.(1)\t", "({n}) ", "{roman}. ", "ข้อ {n} "],
]
ENDINGS = ["", "", ".", "。", ":", " Rules", "?", " and so on, at some length, as a real sentence would go on."]
WRITERS = {
    "txt": lambda lines: "\n".join(text for _, text in lines),
    "md": lambda lines: "\n\n".join(f"{'#' * level} {text}".strip() for level, text in lines),
    "html": lambda lines: "".join(
        f"<h{level}>{text}</h{level}>" if level else f"<p>{text}</p>" for level, text in lines
    ),
}


def jumble(seed):
    """Lines in no sensible order, each with a word of its own."""
    rng = random.Random(seed)
    openings, counts = rng.sample(OPENINGS, rng.randint(2, 9)), {}
    for index in range(rng.randint(1, 40)):
        opening = rng.choice(openings)
        n = counts[opening] = rng.choice([counts.get(opening, 0) + 1] * 4 + [1, rng.randint(1, 30)])
        label = opening.format(n=n, m=rng.randint(1, 3), han=write_chinese(n), roman=write_roman(n))
        level = rng.choice([0] * 8 + [1, 2, 3])
        yield level, label + rng.choice(["", "", "", "\n"]) + unique_word(index) + rng.choice(ENDINGS)


@pytest.mark.parametrize("suffix", WRITERS)
def test_no_text_is_lost_doubled_or_reordered(suffix):
    for seed in range(120):
        source = WRITERS[suffix](list(jumble(seed)))
        document = read(source, f"jumble.{suffix}")

        assert_no_word_is_lost(document, source)


def test_references_at_the_start_of_lines_never_change_the_articles():
    for seed in range(60):
        rng = random.Random(seed)
        first = rng.choice([1, 1, 989])
        articles = [f"第{write_chinese(number)}条" for number in range(first, first + rng.randint(2, 20))]
        lines = []
        for label in articles:
            lines.append(f"{label}{rng.choice(['', ' ', '　'])}员工应当书面通知。")
            lines += [f"{rng.choice(articles)}{rest}" for rest in rng.sample(["规定的除外。", "第二款另有规定。"], 1)]

        assert labels(read("\n".join(lines))) == articles, seed


def test_pieces_cover_the_text_and_each_occurs_in_it():
    for seed in range(60):
        rng = random.Random(seed)
        gaps = rng.sample(["", " ", " ", ". ", "。", "\n", "，"], rng.randint(1, 3))
        text = "".join(chr(0x4E00 + index) + rng.choice(gaps) for index in range(rng.randint(1, 1500)))

        pieces = split_pieces(text)

        assert all(piece in text and len(piece) <= PIECE_SIZE for piece in pieces), seed
        assert set("".join(pieces)) | {" ", "\n"} >= set(text), seed
        assert sum(map(len, pieces)) <= 1.3 * len(text), seed


@pytest.mark.parametrize(
    ("suffix", "make"),
    [
        ("pdf", lambda: pdf(page("Article 1 Give notice.", "Article 2 Keep a copy."))),
        ("docx", lambda: word(paragraph("Article 1 Give notice."))),
        ("xlsx", lambda: excel(FAQ=[["Question", "Answer"], ["Who?", "You."]])),
        (
            "html",
            lambda: b"<ol start=2><li>A<ol type=a><li>B</ol></ol><table><tr><th colspan=2>C<tr><td>D<td>E</table>",
        ),
        ("csv", lambda: b'Question;Answer\n"Who?";"You."\nWhen?;Now.\n'),
        ("jsonl", lambda: b'{"document": "a", "clause": "1", "text": "Give notice.", "page": 2, "path": ["b"]}\n'),
    ],
)
def test_a_damaged_file_is_read_or_refused_with_a_message(suffix, make):
    sound = make()
    for seed in range(25):
        rng = random.Random(seed)
        data = bytearray(sound[: rng.choice([len(sound), len(sound), rng.randrange(len(sound))])])
        for _ in range(3 if data else 0):
            data[rng.randrange(len(data))] = rng.randrange(256)
        with suppress(InvalidInput):
            assert parse(bytes(data), f"damaged.{suffix}")[0].clauses
