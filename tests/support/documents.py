"""Builds small files of each format, and reads files back in a form that is easy to assert on."""

import io
import struct
from dataclasses import dataclass
from zipfile import ZipFile

import docx
import openpyxl
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image, ImageDraw, ImageFont

from memory.knowledge.parsing import parse

NAMESPACES = nsdecls("w", "m") + ' xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
FONTS = (
    "/Regular << /Type /Font /Subtype /Type1 /BaseFont /Courier >>"
    "/Bold << /Type /Font /Subtype /Type1 /BaseFont /Courier-Bold >>"
    "/Chinese << /Type /Font /Subtype /Type0 /BaseFont /STSong-Light /Encoding /UniGB-UCS2-H /DescendantFonts"
    " [<< /Type /Font /Subtype /CIDFontType0 /BaseFont /STSong-Light /DW 1000"
    " /CIDSystemInfo << /Registry (Adobe) /Ordering (GB1) /Supplement 2 >> >>] >>"
)


def read(content, filename="rules.txt"):
    (document,) = parse(content.encode() if isinstance(content, str) else content, filename)
    return document


def labels(document):
    return [clause.label for clause in document.clauses]


def outline(document):
    return [" > ".join((*clause.path, clause.label)) for clause in document.clauses]


def whole_text(document):
    return "\n".join(clause.text for clause in document.clauses)


def texts(document):
    return {clause.label: clause.text for clause in document.clauses}


@dataclass
class Printed:
    text: str
    size: int = 10
    bold: bool = False


def page(*lines, header=None, footer=None):
    """The drawing commands of a page. The footer is drawn first, as some programs do."""
    placed = [(footer, 40), (header, 800), *((line, 740 - 14 * index) for index, line in enumerate(lines))]
    return "\n".join(_draw(line if isinstance(line, Printed) else Printed(line), y) for line, y in placed if line)


def _draw(line, y):
    return at(72, y, line.text, size=line.size, bold=line.bold)


def at(x, y, text, *, size=10, bold=False, state=""):
    """Text in a place. A letter is 0.6 of its size wide, and a Chinese character as wide as its size."""
    font = "Chinese" if not text.isascii() else "Bold" if bold else "Regular"
    glyphs = text.encode("ascii" if text.isascii() else "utf-16-be").hex()
    return f"q {state} BT /{font} {size} Tf {x} {y} Td <{glyphs}> Tj ET Q\n"


def rule(x1, y1, x2, y2):
    return f"{x1} {y1} m {x2} {y2} l S\n"


def scanned(*lines, skew=0):
    """A picture of printed lines. It is small, since OCR takes time by the pixel."""
    picture = Image.new("L", (560, 40 * len(lines) + 60), "white")
    for index, line in enumerate(lines):
        ImageDraw.Draw(picture).text((30, 30 + 40 * index), line, font=ImageFont.load_default(24))
    return picture.rotate(skew, Image.Resampling.BICUBIC, fillcolor="white")


def saved_picture(picture, kind="PNG", **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def picture_page(picture):
    """The drawing commands of a page that is all one picture, for a `pdf` of that picture's size."""
    width, height = picture.size
    image = f"BI /W {width} /H {height} /BPC 8 /CS /G /F /AHx ID {picture.tobytes().hex()}> EI"
    return f"q {width} 0 0 {height} 0 0 cm {image} Q\n"


def pdf(*pages, encrypted=False, size=(595, 842), annotations=(), rotate=0):
    """The annotations, which may be form fields, go on the first page."""
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    listed = " ".join(f"{3 + 2 * len(pages) + index} 0 R" for index in range(len(annotations)))
    form = f"/AcroForm << /Fields [{listed}] >>" if annotations else ""
    objects = [f"<< /Type /Catalog /Pages 2 0 R {form} >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"]
    for index, content in enumerate(pages):
        resources = f"/MediaBox [0 0 {size[0]} {size[1]}] /Rotate {rotate} /Resources << /Font << {FONTS} >> >>"
        resources += "" if index else f" /Annots [{listed}]"
        objects.append(f"<< /Type /Page /Parent 2 0 R {resources} /Contents {len(objects) + 2} 0 R >>")
        objects.append(f"<< /Length {len(content)} >>\nstream\n{content}\nendstream")
    objects += [f"<< /Type /Annot {annotation} >>" for annotation in annotations]
    body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, content in enumerate(objects, start=1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    key = f"<{'ab' * 32}>"
    lock = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O {key} /U {key} >> /ID [{key} {key}]" if encrypted else ""
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R {lock} >>\nstartxref\n{len(body)}\n%%EOF"
    return f"{body}xref\n0 {len(objects) + 1}\n{table}{trailer}".encode()


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def paragraph(content, properties=""):
    return f"<w:p><w:pPr>{properties}</w:pPr>{content if content.startswith('<') else run(content)}</w:p>"


def word(*body, numbering="", change=None):
    """A Word file with these elements as its body. `change` may alter the document before it is saved."""
    document = docx.Document()
    document.element.body[:] = parse_xml(f"<w:body {NAMESPACES}>{''.join(body)}</w:body>")[:]
    document.part.numbering_part.element[:] = parse_xml(f"<w:numbering {NAMESPACES}>{numbering}</w:numbering>")[:]
    if change:
        change(document)
    return _saved(document)


def excel(change=None, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if change:
        change(workbook)
    return _saved(workbook)


def excel_97(rows, *, hidden_rows=()):
    """A workbook's bare records. A cell is a value, or a pair of a value and "percent" or "struck"."""

    def record(kind, content=b""):
        return struct.pack("<HH", kind, len(content)) + content

    def text(words, length="H"):
        return struct.pack(f"<{length}B", len(words), 1) + words.encode("utf-16-le")

    def opening(kind):
        return record(0x809, struct.pack("<HHHHII", 0x600, kind, 0, 1997, 0, 0))

    styles = {"": (0, 0), "percent": (0, 9), "struck": (1, 0)}
    book = opening(5)
    for flags in (0, 8):
        book += record(0x31, struct.pack("<HHHHHBBBB", 200, flags, 8, 400, 0, 0, 0, 0, 0) + text("Arial", "B"))
    for font, pattern in [(0, 0)] * 16 + list(styles.values()):
        book += record(0xE0, struct.pack("<HHHBBBBIIH", font, pattern, 0, 0, 0, 0, 0xFC, 0, 0, 0))
    sheet = opening(0x10)
    for number, row in enumerate(rows):
        sheet += record(0x208, struct.pack("<6HI", number, 0, len(row), 255, 0, 0, 0x20 * (number + 1 in hidden_rows)))
        for column, cell in enumerate(row):
            value, style = cell if isinstance(cell, tuple) else (cell, "")
            place = struct.pack("<HHH", number, column, 16 + list(styles).index(style))
            is_text = isinstance(value, str)
            sheet += record(0x204, place + text(value)) if is_text else record(0x203, place + struct.pack("<d", value))
    name = text("Rates", "B")
    book += record(0x85, struct.pack("<IBB", len(book) + 14 + len(name), 0, 0) + name) + record(0xA)
    return book + sheet + record(0xA)


def opendocument(body, styles=""):
    spaces = {name: name for name in ("office", "text", "table", "style")} | {"fo": "xsl-fo-compatible"}
    declared = " ".join(
        f'xmlns:{key}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for key, name in spaces.items()
    )
    content = (
        f"<office:document-content {declared}><office:automatic-styles>{styles}</office:automatic-styles>"
        f"<office:body><office:text>{body}</office:text></office:body></office:document-content>"
    )
    return _zipped({"META-INF/manifest.xml": "<manifest/>", "content.xml": content})


def rewritten(package, change):
    """An Office file in which `change` has had each part's name and bytes."""
    with ZipFile(io.BytesIO(package)) as parts:
        return _zipped({name: change(name, parts.read(name)) for name in parts.namelist()})


def _zipped(parts):
    file = io.BytesIO()
    with ZipFile(file, "w") as package:
        for name, content in parts.items():
            package.writestr(name, content)
    return file.getvalue()


def _saved(package):
    file = io.BytesIO()
    package.save(file)
    return file.getvalue()
