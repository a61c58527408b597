import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from memory.search import bm25
from memory.search.ranking import best

terms = st.lists(st.sampled_from("abcdef"), max_size=8)


def by_the_formula(texts, query):
    mean = sum(map(len, texts)) / len(texts) or 1

    def worth(term, text):
        found_in, count = sum(term in each for each in texts), text.count(term)
        rarity = math.log(1 + (len(texts) - found_in + 0.5) / (found_in + 0.5))
        return rarity * count * (bm25.K1 + 1) / (count + bm25.K1 * (1 - bm25.B + bm25.B * len(text) / mean))

    return [sum(worth(term, text) for term in set(query)) for text in texts]


@given(st.lists(st.lists(terms, min_size=1, max_size=6), min_size=1, max_size=6), terms)
def test_an_index_built_in_any_steps_scores_as_the_formula_does(steps, query):
    index = bm25.Index()
    for step in steps:
        index = index.extended(step)

    texts = [text for step in steps for text in step]
    np.testing.assert_allclose(index.scores(query), by_the_formula(texts, query), rtol=1e-5)


def test_an_empty_index_scores_nothing():
    assert bm25.Index().scores(["a"]).tolist() == []


def test_coverage_counts_rare_and_unknown_terms_most():
    index = bm25.Index.build([["leave", "sick"], ["leave"], ["leave"]])

    assert index.coverage(["leave", "sick"])[0] == 1
    assert index.coverage(["leave", "sick"])[1] < 0.2
    assert index.coverage(["leave", "sick", "unicorn"])[0] < 0.5


def test_the_best_scores_come_first_with_ties_in_order_and_zeros_left_out():
    scores = np.array([1, 0, 3, 1, 1])

    assert best(scores, 3).tolist() == [2, 0, 3]
    assert best(scores, 9).tolist() == [2, 0, 3, 4]
