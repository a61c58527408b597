import pytest

from tests.support.documents import labels, outline, read, texts


def read_html(body):
    return read(f"<html><head><title>Site</title></head><body>{body}</body></html>", "page.html")


def test_layout_tables_are_read_as_running_text():
    def item(label, text):
        return f"<table><tr><td><p>{label}</p></td><td><p>{text}</p></td></tr></table>"

    recitals = "".join(item(f"({n})", "Article 1 should apply to every breach of security. " * 3) for n in range(1, 22))
    article = f"<p>Article 1</p><p>Breaches</p><p>1. The notice shall:</p>{item('(a)', 'describe the breach.')}"

    document = read_html(f"<table><tr><td>{recitals}{article}</td></tr></table>")

    assert labels(document)[-2:] == ["(21)", "Article 1"]
    assert document.clauses[-1].text == "Article 1 Breaches\n1. The notice shall:\n(a) describe the breach."


def test_what_a_reader_would_not_see_as_the_text_is_left_out():
    furniture = "<nav>Home</nav><script>go()</script><p style='display: none'>Old</p><!-- Draft --><footer>Us</footer>"
    contents = "<ul><li><a href='#a'>Scope</a></li><li><a href='#b'>Pay</a></li></ul>"

    document = read_html(f"{contents}<p>Article 1 Pay <del>300</del> 500 &amp;\n more.</p>{furniture}")

    assert (document.title, texts(document)) == ("Site", {"Article 1": "Article 1 Pay 500 & more."})


def test_the_numbers_of_lists_are_restored():
    inner = "<ol><li>Pay for:<ol type='a'><li>work;<li>travel.</ol><li value='4'>Pay monthly.</ol>"

    document = read_html(f"<ol start='3'><li>Fees{inner}</ol>")

    assert texts(document) == {"3.1": "3.1 Pay for:\n(a) work;\n(b) travel.", "3.4": "3.4 Pay monthly."}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><th>Grade<th>Days<tr><td>1<td>20<tr><td>2<td>25", ["Grade: 1 | Days: 20", "Grade: 2 | Days: 25"]),
        ("<tr><td>City<td>Limit<tr><td>Paris<td>200", ["City: Paris | Limit: 200"]),
        ("<tr><td>Day<td>means a working day.<tr><td>Us<td>Acme.", ["Day | means a working day.", "Us | Acme."]),
        (
            "<tr><th>Kind<th>City<tr><td rowspan=2>A<td>Rome<tr><td>Oslo",
            ["Kind: A | City: Rome", "Kind: A | City: Oslo"],
        ),
        (
            "<caption>Rates</caption><tr><td colspan=2>2025<tr><th>A<th>B<tr><td>x<td>y",
            ["Rates", "2025", "A: x | B: y"],
        ),
    ],
)
def test_rows_carry_column_headings_only_where_the_table_has_them(rows, expected):
    document = read_html(f"<p>Article 1 See the table.</p><table>{rows}</table>")

    assert texts(document)["Article 1"].splitlines()[1:] == expected


def test_bold_lines_are_headings_where_none_is_declared():
    document = read_html(
        "<p><b>Leave</b><br>Ask first.</p><p><strong>Pay</strong></p><p><b>Note:</b> it is monthly.</p>"
    )

    assert outline(document) == ["Leave", "Pay"]
