import pytest

from memory.blocks import MAX_BLOCKS, append_block, block_history, read_blocks, replace_block
from memory.errors import Conflict, InvalidInput, TooLarge


def current(user):
    return {block.label: block.text for block in read_blocks(user=user)}


def test_each_change_is_a_version_and_a_repeat_is_not(user, other_user):
    for line in ("Ann", "Vegetarian", "Ann"):
        append_block(user=user, label="Profile", text=line, author="researcher")
    replace_block(user=user, label="profile", text="Ann, vegan")

    assert (current(user), current(other_user)) == ({"profile": "Ann, vegan"}, {})
    history = block_history(user=user, label="profile")
    assert [block.text for block in history] == ["Ann", "Ann\nVegetarian", "Ann, vegan"]


def test_an_emptied_block_leaves_the_prompt(user):
    replace_block(user=user, label="task", text="Plan the trip")
    replace_block(user=user, label="task", text="")

    assert current(user) == {}


def test_an_edit_of_a_stale_version_is_refused(user):
    read = replace_block(user=user, label="task", text="Plan the trip")
    append_block(user=user, label="task", text="Book a hotel")

    with pytest.raises(Conflict, match="version 2"):
        replace_block(user=user, label="task", text="Cancel it", version=read.version)


def test_blocks_are_limited_in_size_and_number(user, settings):
    settings.CREWKEEP_MAX_BLOCK_CHARS = 10
    for number in range(MAX_BLOCKS):
        append_block(user=user, label=f"note{number}", text="12345")

    with pytest.raises(TooLarge, match="at most 10 characters"):
        append_block(user=user, label="note0", text="67890")
    with pytest.raises(TooLarge, match=f"at most {MAX_BLOCKS} blocks"):
        append_block(user=user, label="another", text="x")
    assert set(current(user).values()) == {"12345"}


@pytest.mark.parametrize(("label", "text"), [("<b>", "x"), ("", "x"), ("task", " "), ("task", "My PIN is 4417")])
def test_bad_labels_empty_lines_and_secrets_are_refused(user, label, text):
    with pytest.raises(InvalidInput):
        append_block(user=user, label=label, text=text)
