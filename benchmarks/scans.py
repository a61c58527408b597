"""OCR: a statute is printed as skewed pictures at 150 dots an inch, and read back."""

import io
import random
import re
import time
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

import pypdfium2 as pdfium
from PIL import Image

from benchmarks.harness import Figure, Skipped
from memory.knowledge.parsing import parse
from memory.knowledge.readers.documents import ParsedDocument

ARTICLES = 107
DOTS = 150


def measure(data: Path) -> Iterator[Figure]:
    path = data / "documents" / "zh_labor_law_1994.pdf"
    if not path.is_file():
        raise Skipped(f"{path} is absent.")
    skews, scan = random.Random(1), io.BytesIO()
    upright = [page.render(scale=DOTS / 72).to_pil().convert("L") for page in pdfium.PdfDocument(path)]
    first, *rest = (page.rotate(skews.uniform(-1.5, 1.5), Image.Resampling.BICUBIC, fillcolor=255) for page in upright)
    first.save(scan, "PDF", save_all=True, append_images=rest, resolution=DOTS)
    started = time.process_time()
    (read,) = parse(scan.getvalue(), path.name)
    yield Figure("Processor seconds a page", (time.process_time() - started) / len(upright))
    articles = sum(bool(re.fullmatch("第.+条", clause.label)) for clause in read.clauses)
    yield Figure("Articles found", articles, at_least=ARTICLES, at_most=ARTICLES)
    printed = characters(parse(path.read_bytes(), path.name)[0])
    found = sum(block.size for block in SequenceMatcher(None, printed, characters(read)).get_matching_blocks())
    yield Figure("Share of the characters read", found / len(printed), at_least=0.95)


def characters(document: ParsedDocument) -> str:
    return "".join(filter(str.isalnum, "".join(clause.text for clause in document.clauses)))
