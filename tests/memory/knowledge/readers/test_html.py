import pytest

from tests.support.documents import labels, outline, read, texts, whole_text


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


@pytest.mark.parametrize(
    ("markup", "seen"),
    [
        ("<s>60</s>14", "14"),
        ("<font style='text-decoration: line-through'>60</font>14", "14"),
        ("<style>p .old { display: none }</style><span class='old'>60</span>14", "14"),
        ("<style>@media print { span { display: none } }</style><span>14</span>", "14"),
        ("<span hidden>60</span><span style='visibility:hidden'>9</span>14", "14"),
        ("14<sup><a href='#n'>1</a></sup>", "14^1"),
        ("14<span style='vertical-align: super'>2</span>", "14^2"),
        ("1<sup>1</sup>/<sub>2</sub>", "1 1/2"),
        ("21<sup>st</sup>", "21st"),
        ("<math><mn>1</mn><mfrac><mn>2</mn><mn>3</mn></mfrac></math>", "1 2/3"),
        ("<input type=checkbox checked>14 <input type=checkbox>30", "☑ 14 ☐ 30"),
        ("<select><option>60<option selected>14</select>", "14"),
        ("<input value=14><input type=hidden value=60>", "14"),
    ],
)
def test_inline_markup_reads_as_a_browser_shows_it(markup, seen):
    assert whole_text(read_html(f"<p>Pay within {markup} days.</p>")) == f"Pay within {seen} days."


def test_hidden_rows_and_columns_are_left_out_and_pictures_of_ticks_are_kept():
    columns = "<colgroup><col><col style='visibility: collapse'><col></colgroup><tr><th>Perk<th>Old<th>Staff"
    rows = "<tr hidden><td>Car<td>1<td>2<tr><td>Gym<td>3<td><img src=y.png alt=Yes>"

    assert whole_text(read_html(f"<table>{columns}{rows}</table>")) == "Perk: Gym | Staff: Yes"


def test_a_value_that_is_merged_across_columns_stands_under_each_heading():
    document = read_html("<table><tr><th>Grade<th>Home<th>Abroad<tr><td>Trainee<td colspan=2>110</table>")

    assert whole_text(document) == "Grade: Trainee | Home: 110 | Abroad: 110"


def test_markdown_strikes_text_out_too():
    assert whole_text(read("Pay within ~~60~~14 days.", "rules.md")) == "Pay within 14 days."
