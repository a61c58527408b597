analyse:
  agent: analyst
  description: |-
    Analyse these sales figures:

    {figures}
  expected_output: >-
    A JSON object with "items" (a list with the "name" and "sales" of each product, region or period), "total",
    "best" (the name of the item that sold most) and "findings" (up to three short sentences).

store:
  agent: storage_agent
  description: Save the analyst's JSON, complete and unchanged, as sales-analysis.json with the write_file tool.
  expected_output: The key that the tool returned.
  context:
    - analyse
