"""Whether a clause is about a question, judged without a chat model. A search always has a best hit, however poor."""

import math
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from memory.knowledge.embedding import wording
from memory.knowledge.parsing.references import clause_key, named_clauses
from memory.knowledge.retrieval import Hit
from memory.search.embedders import Embedder, get_embedder
from memory.search.tokens import is_asking, is_word_pair, is_word_part, tokenize
from memory.text import is_chinese

# Overlap is the share of the question that a clause holds, times the root of the number of words that they share.
# One word in common is often chance, and a long question never has most of its words in one clause.
MIN_OVERLAP = 0.45
# Without spaces, many of a question's terms straddle two words and occur nowhere.
MIN_OVERLAP_UNSPACED = 0.33
MIN_SPELLED_OUT = 0.6
CHINESE_GRAMMAR = re.compile(
    "怎么办|怎么样|怎[么样]|为?什么|如何|多少|多久|多长时间|是否|能否|可以|请问|哪[些里个]?"
    "|[的了吗呢吧啊我你他她它是有在要能会几被把给就都还也和与或谁]"
)
# Likeness is 0 for unrelated texts and 1 for equal ones. It settles the matter above or below these.
ALIKE = 0.4
UNLIKE = 0.25
UNRELATED = {
    "How do bees find their way home?": "The tenant pays the rent on the first day of each month.",
    "Which chords does this song use?": "Records must be kept for six years after an audit.",
    "Why is the sea salty?": "A manager approves each purchase order.",
}


def is_close(question: str, hit: Hit) -> bool:
    if hit.named:
        return True
    likeness = _likeness(hit)
    if likeness is not None and not UNLIKE <= likeness < ALIKE:
        return likeness >= ALIKE
    shared = shared_words(question, hit)
    enough = MIN_OVERLAP_UNSPACED if any(map(is_word_part, shared)) else MIN_OVERLAP
    return hit.coverage * math.sqrt(len(shared)) >= enough or _spelled_out(question, hit) >= MIN_SPELLED_OUT


def is_looked_up(question: str, hit: Hit, *, among: Sequence[Hit]) -> bool:
    """For a question that only names clauses. Every other clause of that document shares its words too."""
    keys = named_clauses(question)
    if documents := {each.document for each in among if each.named}:
        number = f"{clause_key(hit.clause)}."
        return hit.document in documents and any(number.startswith(f"{key}.") for key in keys)
    # The number may be that of an outside law, which the documents mention.
    return not set(keys).isdisjoint(named_clauses(wording(hit.clause, hit.text)))


def shared_words(question: str, hit: Hit) -> set[str]:
    return subject_words(question) & subject_words("\n".join([*hit.path, hit.text]))


def subject_words(text: str) -> set[str]:
    """Stems, and pairs of characters in scripts without spaces. A single character says too little."""
    terms = set(tokenize(text))
    return {term for term in terms if len(term) > 1 and not is_word_pair(term) and not is_asking(term)}


def _spelled_out(question: str, hit: Hit) -> float:
    """The share of a Chinese question's subject that the clause has, perhaps spelt out, as 年假 is in 年休假.

    A brief question is mostly grammar, which leaves too little of it for the overlap.
    """
    words = re.findall(r"[^\W\d]+", CHINESE_GRAMMAR.sub(" ", question)) if is_chinese(question) else []
    text = "\n".join([hit.title, *hit.path, hit.excerpt])
    pairs = {pair for word in words if not word.isascii() for pair in pairwise(word)}
    found = {character for pair in pairs if re.search(r"\w?".join(pair), text) for character in pair}
    return len(found) / (len(set("".join(words))) or 1)


def _likeness(hit: Hit) -> float | None:
    if hit.similarity is None or (embedder := get_embedder()) is None:
        return None
    floor = _unrelated_cosine(embedder)
    return (hit.similarity - floor) / (1 - floor)


@cache
def _unrelated_cosine(embedder: Embedder) -> float:
    """About 0 for MiniLM and 0.7 for E5, so no fixed cosine suits every model."""
    clauses = embedder.embed_documents(list(UNRELATED.values()))
    cosines = [float(embedder.embed_query(query) @ clause) for query, clause in zip(UNRELATED, clauses, strict=True)]
    return min(max(sum(cosines) / len(cosines), 0), 0.99)
