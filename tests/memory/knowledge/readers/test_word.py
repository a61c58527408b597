import pytest
from docx.enum.style import WD_STYLE_TYPE
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml

from tests.support.documents import (
    NAMESPACES,
    labels,
    outline,
    paragraph,
    read,
    rewritten,
    run,
    texts,
    whole_text,
    word,
)


def scheme(number, *levels):
    defined = "".join(
        f'<w:lvl w:ilvl="{depth}"><w:start w:val="{start}"/>'
        f'<w:numFmt w:val="{kind}"/><w:lvlText w:val="{text}"/></w:lvl>'
        for depth, (kind, text, start) in enumerate(levels)
    )
    return f'<w:abstractNum w:abstractNumId="{number}">{defined}</w:abstractNum>{instance(number, number)}'


def instance(number, scheme_number, override=""):
    return f'<w:num w:numId="{number}"><w:abstractNumId w:val="{scheme_number}"/>{override}</w:num>'


def numbered(text, number, depth=0):
    return paragraph(text, f'<w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{number}"/></w:numPr>')


def styled(text, style):
    return paragraph(text, f'<w:pStyle w:val="{style}"/>')


def table(*rows):
    cells = (
        "".join(cell if cell.startswith("<w:tc>") else f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row)
        for row in rows
    )
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def merged(text, how):
    return f"<w:tc><w:tcPr>{how}</w:tcPr>{paragraph(text)}</w:tc>"


def read_word(*body, **options):
    return read(word(*body, **options), "rules.docx")


def test_automatic_chinese_numbers_are_restored_among_typed_ones():
    numbering = scheme(1, ("chineseCounting", "第%1章", 2)) + scheme(2, ("chineseCountingThousand", "第%1条", 10))
    body = [paragraph("第一章 总则"), paragraph("第九条 应当登记。"), numbered("管辖", 1)]

    document = read_word(*body, numbered("应当受理。", 2), numbered("应当公告。", 2), numbering=numbering)

    assert outline(document) == ["第一章 总则 > 第九条", "第二章 管辖 > 第十条", "第二章 管辖 > 第十一条"]


def test_inner_levels_count_afresh_under_each_outer_number():
    numbering = scheme(1, ("decimal", "%1.", 1), ("decimal", "%1.%2", 1), ("lowerLetter", "(%3)", 1))
    lines = [
        ("Fees", 0),
        ("Pay for:", 1),
        ("work;", 2),
        ("travel.", 2),
        ("Term", 0),
        ("It ends on:", 1),
        ("notice.", 2),
    ]

    document = read_word(*(numbered(text, 1, depth) for text, depth in lines), numbering=numbering)

    assert texts(document) == {"1.1": "1.1 Pay for:\n(a) work;\n(b) travel.", "2.1": "2.1 It ends on:\n(a) notice."}


def test_a_second_list_continues_the_count_unless_it_restarts():
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="7"/></w:lvlOverride>'
    numbering = scheme(1, ("upperRoman", "Article %1", 1)) + instance(2, 1) + instance(3, 1, restart)

    document = read_word(*(numbered("Give notice.", number) for number in (1, 2, 3, 3)), numbering=numbering)

    assert labels(document) == ["Article I", "Article II", "Article VII", "Article VIII"]


def test_a_number_can_come_from_an_inherited_style():
    def add_styles(document):
        numbers = '<w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr>'
        for name, content in (("Base", numbers), ("Rule", '<w:basedOn w:val="Base"/>')):
            document.styles.element.append(parse_xml(f'<w:style {NAMESPACES} w:styleId="{name}">{content}</w:style>'))

    body = [styled("Give notice.", "Rule"), styled("Keep a copy.", "Rule")]

    assert labels(read_word(*body, numbering=scheme(1, ("thaiNumbers", "ข้อ %1", 1)), change=add_styles)) == [
        "ข้อ ๑",
        "ข้อ ๒",
    ]


def test_heading_styles_give_the_title_and_the_path_and_the_contents_are_dropped():
    body = [styled("Handbook", "Title"), paragraph("Contents"), paragraph("Leave\t2"), styled("Leave", "Heading1")]
    body += [styled("Sick leave", "Heading2"), paragraph("Call us."), styled("Pay", "Heading1"), paragraph("Monthly.")]

    document = read_word(*body)

    assert (document.title, outline(document)) == ("Handbook", ["Leave > Sick leave", "Pay"])


def test_tracked_changes_are_accepted_and_hidden_text_is_left_out():
    deleted = "<w:del><w:r><w:delText>300</w:delText></w:r></w:del>"
    moved = f"<w:moveFrom>{run('Elsewhere')}</w:moveFrom>"
    content = (
        f"{run('Article 1 The limit is ')}{deleted}<w:ins>{run('500.')}</w:ins>{moved}{run('Draft', '<w:vanish/>')}"
    )

    assert texts(read_word(paragraph(content))) == {"Article 1": "Article 1 The limit is 500."}


def test_content_controls_and_text_boxes_are_read_once():
    box = f"<w:txbxContent>{paragraph('Boxed note.')}</w:txbxContent>"
    drawing = f"<mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></mc:AlternateContent>"
    content = (
        f"{run('Article 1 Ask ')}<w:sdt><w:sdtContent>{run('Finance.')}</w:sdtContent></w:sdt><w:r>{drawing}</w:r>"
    )

    document = read_word(f"<w:sdt><w:sdtContent>{paragraph(content)}</w:sdtContent></w:sdt>")

    assert texts(document) == {"Article 1": "Article 1 Ask Finance.\nBoxed note."}


def test_a_footnote_follows_its_paragraph():
    def add_notes(document):
        xml = f'<w:footnotes {NAMESPACES}><w:footnote w:id="5">{paragraph("Working days.")}</w:footnote></w:footnotes>'
        part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, xml.encode(), document.part.package)
        document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)

    content = run("Article 1 Wait 30 days.") + '<w:r><w:footnoteReference w:id="5"/></w:r>'

    assert read_word(paragraph(content), change=add_notes).clauses[0].text.endswith("days.[1]\n[1] Working days.")


def test_line_breaks_can_separate_articles_and_recorded_page_breaks_give_pages():
    first = f"{run('第一条 应当登记。')}<w:r><w:br/></w:r>{run('第二条 应当公告。')}"
    second = f"<w:r><w:lastRenderedPageBreak/></w:r>{run('第三条 应当受理。')}"

    document = read_word(paragraph(first), paragraph(second))

    assert [(clause.label, clause.page) for clause in document.clauses] == [("第一条", 1), ("第二条", 1), ("第三条", 2)]


def test_a_table_stays_in_its_article_and_each_row_keeps_the_column_headings():
    starts, goes_on = '<w:vMerge w:val="restart"/>', "<w:vMerge/>"
    rows = [[merged("类别", starts), merged("名称", starts), merged("数量", '<w:gridSpan w:val="2"/>')]]
    rows += [[merged("", goes_on), merged("", goes_on), "较轻", "严重"]]
    rows += [[merged("兽类", starts), "蜂猴", "3", "4"], [merged("", goes_on), "熊猴", "", "3"]]

    document = read_word(paragraph("第一条 标准如下："), table(*rows), paragraph("第二条 应当公告。"))

    assert texts(document)["第一条"].splitlines()[1:] == [
        "类别: 兽类 | 名称: 蜂猴 | 数量 较轻: 3 | 数量 严重: 4",
        "类别: 兽类 | 名称: 熊猴 | 数量 严重: 3",
    ]


def field(data):
    return f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'


def term(name, text):
    return f"<m:{name}><m:r><m:t>{text}</m:t></m:r></m:{name}>"


@pytest.mark.parametrize(
    ("content", "seen"),
    [
        (run("60", "<w:strike/>") + run("14"), "14"),
        (run("60", "<w:dstrike/>") + run("14", '<w:strike w:val="0"/>'), "14"),
        (run("60", '<w:rStyle w:val="Note"/>') + run("14"), "14"),
        (run("14") + run("1", '<w:vertAlign w:val="superscript"/>'), "14^1"),
        (run("1") + f"<m:oMath><m:f>{term('num', 2)}{term('den', 3)}</m:f></m:oMath>", "1 2/3"),
        (f"<m:oMath><m:sSup>{term('e', 10)}{term('sup', 2)}</m:sSup></m:oMath>", "10^2"),
        ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/></w:r>' + run("14"), "☑14"),
        (run("£", '<w:rFonts w:ascii="Symbol"/>') + run("14"), "≤14"),
        (field("<w:checkBox><w:checked/></w:checkBox>") + run("14"), "☑14"),
        (field('<w:ddList><w:result w:val="1"/><w:listEntry w:val="60"/><w:listEntry w:val="14"/></w:ddList>'), "14"),
    ],
    ids=lambda value: value if len(value) < 9 else "",
)
def test_runs_read_as_word_shows_them(content, seen):
    def add_style(document):
        document.styles.add_style("Note", WD_STYLE_TYPE.CHARACTER).font.hidden = True

    document = read(word(paragraph(run("Pay within ") + content + run(" days.")), change=add_style), "rules.docx")

    assert whole_text(document) == f"Pay within {seen} days."


def test_a_sign_that_cannot_be_told_is_named_with_its_clause():
    sign = '<w:r><w:sym w:font="Company Icons" w:char="E001"/></w:r>'

    document = read(word(paragraph("Article 1 Ask."), paragraph(run("Article 2 Cars: ") + sign)), "rules.docx")

    assert document.warnings == ("A character could not be read, and stands as \ufffd, in: Article 2.",)


def as_strict(name, content):
    for kind in (b"wordprocessingml/2006/main", b"officeDocument/2006/relationships"):
        strict = b"http://purl.oclc.org/ooxml/" + kind.replace(b"/2006", b"")
        content = content.replace(b"http://schemas.openxmlformats.org/" + kind, strict)
    return content


def with_a_dead_link(name, content):
    link = b'<Relationship Id="r99" Type="http://example.invalid/image" Target="../NULL"/></Relationships>'
    return content.replace(b"</Relationships>", link) if name.endswith("document.xml.rels") else content


@pytest.mark.parametrize("change", [as_strict, with_a_dead_link])
def test_a_file_that_word_opens_is_not_called_corrupt(change):
    assert labels(read(rewritten(word(paragraph("Article 1 Ask.")), change), "rules.docx")) == ["Article 1"]
