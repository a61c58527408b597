research:
  agent: researcher
  description: |-
    {memory}

    Clauses found in the policy documents:

    {clauses}

    The time is {now}. The user asks:

    {question}

    Answer from the clauses, in {language}. If they do not settle the question, or refer to a clause that is not
    shown, call search_policies with other words, or in the language of the documents.
    {correction}
  expected_output: |-
    One JSON object, and nothing else:
    {"basis": "documents", "answer": "...", "citations": [{"number": 1, "quote": "..."}]}
    - "answer" is a few sentences. After each claim, put the number of its clause in brackets, like [1].
    - "citations" has an entry for each number in the answer. Its "quote" is the sentence of that clause that
      supports the claim, copied word for word and never translated.
    - "basis" is "documents" when clauses answer the question. It is "none" when they do not: then cite nothing.
      It is "personal" only when the user talks about themselves, their own files or a reminder, and not about a
      rule: then cite nothing, and answer from what you know of the user or from your tools.
