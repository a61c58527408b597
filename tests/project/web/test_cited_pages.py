import io

import numpy as np
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from memory.jobs.worker import drain
from memory.knowledge import progress
from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR
from pipelines.assistant.models import Citation
from pipelines.assistant.questions import ask
from tests.support.documents import at, pdf, picture_page, scanned

TAXI, HOTEL = "Article 1 A taxi may cost 45 euros.", "Article 2 A hotel may cost 310 euros."


def cite(content, user, client):
    """The address of the citation in the answer about hotels."""
    ingest(content=content, filename="rules.pdf", user=OPERATOR)
    ask(user=user, question="What may a hotel cost?")
    drain()
    client.force_login(user)
    return f"/citations/{Citation.objects.get(clause__label='Article 2').pk}/"


def marked_heights(response):
    """From where to where the page is yellow, in shares of its height."""
    red, _, blue = np.asarray(Image.open(io.BytesIO(response.content)), dtype=int).transpose(2, 0, 1)
    rows = np.flatnonzero((red - blue > 100).any(axis=1)) / len(red)
    return rows.min(), rows.max()


@pytest.mark.slow
def test_a_citation_of_a_pdf_shows_its_page_with_the_quote_marked_to_its_readers_only(user, other_user, client):
    url = cite(pdf(at(72, 700, TAXI), at(72, 700, "Its driver gives a receipt.") + at(72, 421, HOTEL)), user, client)

    page = BeautifulSoup(client.get(url).content, "html.parser")
    top, bottom = marked_heights(client.get(page.select_one(".clause img")["src"]))

    assert 0.48 < top < bottom < 0.51
    assert "OCR" not in page.text
    client.force_login(other_user)
    assert client.get(f"{url}page/").status_code == 404


@pytest.mark.slow
def test_a_scan_shows_its_progress_and_its_citation_says_that_it_was_read_by_ocr(user, client):
    scan, stages = scanned(TAXI, HOTEL, skew=-1), []

    with progress.listening(lambda stage, *_: stages.append(stage)):
        url = cite(pdf(picture_page(scan), size=scan.size), user, client)
    top, bottom = marked_heights(client.get(f"{url}page/"))

    assert stages == ["Reading by OCR"]
    assert "read by OCR" in client.get(url).text
    assert "page 1, read by OCR" in user.runs.get().output
    assert "read by OCR" in client.get(f"/conversations/{user.runs.get().conversation_id}/").text
    assert 0.45 < top < bottom < 0.75
