from memory.knowledge.embedding import split_pieces


def test_a_short_clause_is_one_piece_and_an_empty_one_is_none():
    assert split_pieces("Give notice.") == ["Give notice."]
    assert split_pieces(" ") == []


def test_lines_are_kept_whole():
    rows = [f"Animal: number {number} | Limit: {number}. Or more." for number in range(100)]

    pieces = split_pieces("\n".join(rows))

    assert len(pieces) > 5
    assert [row for piece in pieces for row in piece.split("\n")] == rows


def test_a_long_paragraph_is_cut_between_sentences():
    sentence = "员工应当在工作日结束前以书面形式通知部门经理。"

    assert split_pieces(sentence * 30) == [sentence * 21, sentence * 9]


def test_text_with_no_structure_is_cut_every_500_characters_with_50_of_overlap():
    text = "".join(chr(0x4E00 + index) for index in range(1200))

    assert split_pieces(text) == [text[:500], text[450:950], text[900:]]
