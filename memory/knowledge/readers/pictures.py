"""Picture files of pages, which are read by OCR. A TIFF file may hold many."""

import io
import warnings
from dataclasses import replace

from PIL import Image, ImageOps, ImageSequence

from memory.errors import InvalidInput, TooLarge
from memory.knowledge import progress
from memory.knowledge.readers.documents import RunningText
from memory.knowledge.readers.limits import check_pages
from memory.knowledge.readers.pdf import doubts_about, ocr
from memory.knowledge.readers.pdf.layout import blocks_of, page_lines

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_PAGE_HEIGHT = 842
"""Points. A picture is taken for a sheet of A4."""


def read_picture(data: bytes) -> RunningText:
    pages, scans = [], []
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=_FORMATS) as file:
            count = getattr(file, "n_frames", 1) if file.format == "TIFF" else 1
            check_pages(count)
            for number, frame in zip(range(1, count + 1), ImageSequence.Iterator(file), strict=False):
                progress.report(progress.OCR, number - 1, count)
                image = _on_paper(frame)
                scan = ocr.recognise(image, page=number, scale=max(image.size) / _PAGE_HEIGHT)
                pages.append(page_lines(scan.sheet))
                scans.append(scan if scan.sheet.words else replace(scan, is_doubtful=True))
    except Image.DecompressionBombError:
        raise TooLarge("The picture has too many pixels. Scan it at 300 dots an inch or fewer.") from None
    except (OSError, SyntaxError, EOFError):
        raise InvalidInput("The file is corrupt, or is not a picture. Scan or export it again.") from None
    if not any(pages):
        raise InvalidInput("OCR found no text in the picture. It reads printed Chinese and English.")
    return RunningText(blocks_of(pages), warnings=doubts_about(scans))


def _on_paper(frame: Image.Image) -> Image.Image:
    """Upright as the camera held it, on white, and no larger than OCR needs."""
    image = ImageOps.exif_transpose(frame)
    if image.mode.startswith("I;16"):
        image = image.point(lambda level: level / 256).convert("L")
    image = image.convert("RGBA")
    # A long screenshot is not shrunk until its lines are lost.
    shrink = min(max(ocr.LONGEST_SIDE / max(image.size), 1000 / min(image.size)), 1)
    image = image.resize((max(round(image.width * shrink), 1), max(round(image.height * shrink), 1)))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
