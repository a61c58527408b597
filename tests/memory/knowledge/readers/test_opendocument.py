from tests.support.documents import opendocument, read, texts, whole_text


def style(name, properties):
    return f'<style:style style:name="{name}"><style:text-properties {properties}/></style:style>'


def span(name, text):
    return f'<text:span text:style-name="{name}">{text}</text:span>'


def test_text_reads_as_it_looks_with_its_notes_after_it():
    styles = style("Struck", 'style:text-line-through-style="solid"') + style("Hidden", 'text:display="none"')
    styles += style("Raised", 'style:text-position="super 58%"')
    note = "<text:note-citation>1</text:note-citation><text:note-body><text:p>Net.</text:p></text:note-body>"
    note = f"<text:note>{note}</text:note>"
    remark = "<office:annotation><text:p>Too low?</text:p></office:annotation>"
    body = f"Pay {span('Struck', 60)}14{note} for 10{span('Raised', 2)} units{span('Hidden', ' only')}{remark}."

    document = read(opendocument(f"<text:p>{body}</text:p>", styles), "rules.odt")

    assert whole_text(document) == "Pay 14[1] for 10^2 units.\n[1] Net."


def test_automatic_numbers_and_merged_cells_are_restored():
    level = '<text:list-level-style-number text:level="1" style:num-prefix="Article " style:num-format="1"/>'

    def article(text, attributes=""):
        item = f"<text:list-item><text:p>{text}</text:p></text:list-item>"
        return f'<text:list text:style-name="L" {attributes}>{item}</text:list>'

    def cell(text, attributes=""):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    merged = cell(110, 'table:number-columns-spanned="2"') + "<table:covered-table-cell/>"
    rows = [cell("Grade") + cell("Home") + cell("Abroad"), cell("Trainee") + merged]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    body = article("Hotels are paid.") + f"<table:table>{table}</table:table>"
    body += article("Keep receipts.", 'text:continue-numbering="true"')

    document = read(opendocument(body, f'<text:list-style style:name="L">{level}</text:list-style>'), "rules.odt")

    assert texts(document) == {
        "Article 1": "Article 1 Hotels are paid.\nGrade: Trainee | Home: 110 | Abroad: 110",
        "Article 2": "Article 2 Keep receipts.",
    }
