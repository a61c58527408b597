import io

from pptx import Presentation
from pptx.util import Cm

from tests.support.documents import read


def test_slides_are_read_under_their_titles_in_the_order_in_which_they_look():
    deck, file = Presentation(), io.BytesIO()
    for title in ("Travel", "Old rates", "Leave"):
        deck.slides.add_slide(deck.slide_layouts[5]).shapes.title.text = title
    travel, old, leave = deck.slides
    old.element.set("show", "0")
    table = travel.shapes.add_table(2, 2, Cm(1), Cm(9), Cm(10), Cm(2)).table
    for cell, text in zip(table.iter_cells(), ["City", "Limit", "Oslo", "190"], strict=True):
        cell.text = text
    line = travel.shapes.add_textbox(Cm(1), Cm(5), Cm(10), Cm(1)).text_frame.paragraphs[0]
    for text, look in [("Claim up to ", {}), ("60", {"strike": "sngStrike"}), ("14", {}), ("1", {"baseline": "30000"})]:
        run = line.add_run()
        run.text = text
        run.font._element.attrib.update(look)
    leave.shapes.add_textbox(Cm(1), Cm(5), Cm(10), Cm(1)).text = "Ask your manager first."
    deck.save(file)

    document = read(file.getvalue(), "policy.pptx")

    assert [(clause.label, clause.page, clause.text) for clause in document.clauses] == [
        ("Travel", 1, "Travel\nClaim up to 14^1\nCity: Oslo | Limit: 190"),
        ("Leave", 3, "Leave\nAsk your manager first."),
    ]
    assert document.warnings == ("These hidden slides were left out: 2.",)
