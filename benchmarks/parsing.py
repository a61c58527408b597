"""Reading: are the clauses right, and does the time grow no faster than the file, however it is written?"""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import docx

from benchmarks.harness import Figure, Skipped, interleaved_medians
from memory.errors import InvalidInput
from memory.jsonl import read_lines
from memory.knowledge.embedding import split_pieces
from memory.knowledge.numbering import write_chinese
from memory.knowledge.parsing import parse

SMALL = 1000
GROWTH = 8
SENTENCE = "The employee shall give notice in writing before the end of the working day."


def _each(line: Callable[[int], str], *, start: str = "") -> Callable[[int], bytes]:
    return lambda count: (start + "".join(map(line, range(1, count + 1)))).encode()


def _word(count: int) -> bytes:
    document, file = docx.Document(), io.BytesIO()
    last = document.add_paragraph()
    for number in range(1, count + 1):
        last.insert_paragraph_before(f"Article {number} {SENTENCE}")
    document.save(file)
    return file.getvalue()


ORDINARY = {
    "statute.md": _each(lambda n: f"第{write_chinese(n)}条 员工应当在工作日结束前书面通知部门经理。\n\n"),
    "rulebook.txt": _each(lambda n: f"{n // 400 + 1}.{n // 20 % 20 + 1}.{n % 20 + 1}\t{SENTENCE}\n"),
    "handbook.html": _each(lambda n: f"<h2>Topic {n}</h2><p>{SENTENCE}</p>"),
    "act.docx": _word,
    "questions.csv": _each(lambda n: f"Question {n}?,{SENTENCE}\n", start="Question,Answer\n"),
}
HOSTILE = {
    "one-word.txt": _each(lambda n: "x" * 100),
    "spaces.txt": _each(lambda n: " " * 100, start="Article 1"),
    "dots.txt": _each(lambda n: "1." * 50),
    "one-paragraph.txt": _each(lambda n: f"Article {n} of these rules runs on and on without ever coming to\n"),
    "restarts.txt": _each(lambda n: f"Staff Rules\nArticle 1 {SENTENCE}\n"),
    "countdown.txt": _each(lambda n: f"Article {99999 - n} {SENTENCE}\n"),
    "contents.txt": _each(lambda n: f"Contents\nChapter {n % 7} Title .... {n}\n"),
    "echoes.txt": _each(lambda n: "Chapter 1 Title\nShort line\nShort line\n"),
    "pages.txt": _each(lambda n: f"Header {n}\n{SENTENCE}\n\f"),
    "brackets.md": _each(lambda n: "[a](*_`<"),
    "headings.md": _each(lambda n: "# Rules\n"),
    "spans.html": _each(lambda n: "<tr><td>x", start="<table><tr>" + f"<td rowspan=60000>{SENTENCE}" * 20),
    "unclosed.html": _each(lambda n: "<font><a href=#>text</a><br>"),
    "quotes.csv": _each(lambda n: '"""",;\t|\n'),
}


def measure(data: Path) -> Iterator[Figure]:
    for kind, files in (("ordinary", ORDINARY), ("hostile", HOSTILE)):
        growth = {name: _growth(name, make) for name, make in files.items()}
        worst = max(growth, key=growth.__getitem__)
        name = f"Time per byte at {GROWTH} times the size, worst of {len(files)} {kind} files"
        yield Figure(name, growth[worst], at_most=1.5, detail=worst)
    if not (data / "statutes-zh").is_dir() or not (data / "rulebooks-en").is_dir():
        raise Skipped(f"{data} needs the folders statutes-zh and rulebooks-en.")
    yield _article_counts(data / "statutes-zh")
    yield _dotted_numbers(data / "rulebooks-en")


def _growth(name: str, make: Callable[[int], bytes]) -> float:
    small, large = make(SMALL), make(GROWTH * SMALL)
    quick, slow = interleaved_medians(range(3), lambda _: _read(small, name), lambda _: _read(large, name))
    return slow / quick / GROWTH


def _read(data: bytes, name: str) -> None:
    with suppress(InvalidInput):
        for clause in parse(data, name)[0].clauses:
            split_pieces(clause.text)


def _article_counts(folder: Path) -> Figure:
    expected = {
        row["document"]: row["articles"]
        for row in (line.parse() for line in read_lines(folder / "article-counts.jsonl"))
    }
    wrong = []
    for name, count in expected.items():
        clauses = parse((folder / "documents" / name).read_bytes(), name)[0].clauses
        found = sum(bool(re.match("第.+条", clause.label)) for clause in clauses)
        if found != count:
            wrong.append(f"{name}: {found}, listed as {count}")
    return Figure(
        "Statutes with the listed number of articles",
        len(expected) - len(wrong),
        len(expected),
        detail="; ".join(wrong),
    )


def _dotted_numbers(folder: Path) -> Figure:
    rows = [line.parse() for line in read_lines(folder / "clauses.jsonl")]
    found = total = 0
    for path in (folder / "documents").iterdir():
        wanted = {
            row["clause"]
            for row in rows
            if row["document"] == path.stem and re.fullmatch(r"\d+(\.\d+)+", row["clause"])
        }
        clauses = parse(path.read_bytes(), path.name)[0].clauses
        numbers = {heading.split()[0] for clause in clauses for heading in (*clause.path, clause.label)}
        found, total = found + len(wanted & numbers), total + len(wanted)
    return Figure("Share of the rulebooks' dotted numbers found", found / total, 0.95, detail=f"{found} of {total}")
