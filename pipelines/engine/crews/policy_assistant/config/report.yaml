report:
  agent: writer
  description: |-
    A colleague asked:

    {question}

    The checked answer:

    {answer}

    The clauses that it cites:

    {clauses}

    Write the body of a report, in {language}: what the rule is, whom it applies to, its conditions and exceptions,
    and what the colleague should do. Leave out any of these that the clauses do not speak of.
  expected_output: >-
    At most 300 words of Markdown, in paragraphs and bullet lists. After each claim, put the number of its clause
    in brackets, like [1]. No title, no table, and no list of sources.
