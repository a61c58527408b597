from tests.support.documents import outline, read, texts

HANDBOOK = """\
# Staff Handbook

## Leave

### Annual leave

You get **25 days**, which you book in [the portal](https://example.com) before
the end of March.

1. Open the portal.
   1. Sign in as <username>.
2. Pick the dates.

### Sick leave

```
1.1 This is an example.
1.2 So is this.
```

## Travel

| City | Limit |
|---|---|
| Paris | 200 |
"""


def test_a_handbook_is_cited_by_heading_and_keeps_its_lists_code_and_tables():
    document = read(HANDBOOK, "handbook.md")

    assert document.title == "Staff Handbook"
    assert outline(document) == ["Leave > Annual leave", "Leave > Sick leave", "Travel"]
    assert texts(document)["Annual leave"].splitlines()[1:4] == [
        "You get 25 days, which you book in the portal before the end of March.",
        "1. Open the portal.",
        "1.1 Sign in as <username>.",
    ]
    assert texts(document)["Travel"] == "Travel\nCity: Paris | Limit: 200"


def test_markdown_saved_as_text_gives_the_same_clauses():
    assert read(HANDBOOK, "handbook.txt") == read(HANDBOOK, "handbook.md")


def test_the_nested_lists_of_a_contract_give_dotted_numbers():
    source = "1. Service\n    1. Use it well.\n1. <b>Term</b>\n    1. It lasts a year.\n    1. At its end:\n"
    source += "        a. Access stops.\n        b. Content is deleted within 60 days.\n"

    document = read(source, "contract.md")

    assert outline(document) == ["1. Service > 1.1", "2. Term > 2.1", "2. Term > 2.2"]
    assert texts(document)["2.2"].endswith("\nb. Content is deleted within 60 days.")


def test_a_subheading_stays_in_its_article_and_a_closing_heading_does_not():
    source = "## Article 1\n\nGive notice.\n\n### Exceptions\n\nNone.\n\n## Article 2\n\nPay.\n\n## Contact\n\nCall us."

    assert outline(read(source, "rules.md")) == ["Article 1", "Article 2", "Contact"]


def test_front_matter_gives_the_title_and_no_text():
    document = read('---\ntitle: "Leave"\ntags:\n  - hr\n---\nArticle 1 Ask first.', "leave.md")

    assert (document.title, texts(document)) == ("Leave", {"Article 1": "Article 1 Ask first."})
