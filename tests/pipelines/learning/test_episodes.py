from memory.facts.forgetting import forget
from memory.facts.remembering import remember


def test_a_forgotten_fact_takes_a_remote_crews_note_that_repeats_it(user):
    for note in ("Planned the menu. I am allergic to nuts.", "Booked the venue."):
        remember(user=user, text=note, scope="/agent-notes/crew", type="episode")

    forget(user=user, id=remember(user=user, text="I am allergic to nuts.").pk)

    assert [fact.text for fact in user.facts.all()] == ["Booked the venue."]
