"""Builds small PDF, Word and Excel files, and reads files back in a form that is easy to assert on."""

import io
from dataclasses import dataclass

import docx
import openpyxl
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from memory.knowledge.parsing import parse

NAMESPACES = nsdecls("w") + ' xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
SCAN = "q 595 0 0 842 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q"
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
    font = "Chinese" if not line.text.isascii() else "Bold" if line.bold else "Regular"
    glyphs = line.text.encode("ascii" if line.text.isascii() else "utf-16-be").hex()
    return f"BT /{font} {line.size} Tf 72 {y} Td <{glyphs}> Tj ET"


def pdf(*pages, encrypted=False):
    kids = " ".join(f"{3 + 2 * index} 0 R" for index in range(len(pages)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"]
    for content in pages:
        resources = f"/MediaBox [0 0 595 842] /Resources << /Font << {FONTS} >> >>"
        objects.append(f"<< /Type /Page /Parent 2 0 R {resources} /Contents {len(objects) + 2} 0 R >>")
        objects.append(f"<< /Length {len(content)} >>\nstream\n{content}\nendstream")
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


def _saved(package):
    file = io.BytesIO()
    package.save(file)
    return file.getvalue()
