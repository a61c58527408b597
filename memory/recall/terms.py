"""The search terms of memories and of queries for them. People tell in the past tense what is asked in the present."""

import re

from memory.search.tokens import stem, tokenize

# The English forms that a stemmer cannot join, but for those that are as often another word, such as "left" and "rose".
IRREGULAR = """
    become:became begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught child:children
    choose:chose,chosen come:came draw:drew,drawn drink:drank drive:drove,driven eat:ate,eaten fall:fell,fallen
    feed:fed feel:felt fight:fought find:found fly:flew,flown foot:feet forget:forgot,forgotten get:got,gotten
    give:gave,given go:went,gone grow:grew,grown hear:heard hide:hid,hidden hold:held keep:kept know:knew,known
    lead:led lend:lent lose:lost make:made man:men meet:met pay:paid ride:rode,ridden run:ran say:said see:saw,seen
    seek:sought sell:sold send:sent shoot:shot sing:sang,sung sit:sat sleep:slept speak:spoke,spoken spend:spent
    stand:stood steal:stole,stolen swim:swam take:took,taken teach:taught tell:told think:thought throw:threw,thrown
    tooth:teeth understand:understood wake:woke,woken wear:wore,worn win:won woman:women write:wrote,written
"""
BASE_FORMS = {
    stem(form): stem(base)
    for base, forms in (entry.split(":") for entry in IRREGULAR.split())
    for form in forms.split(",")
}
# A capital after a word that has none, which leaves out "Hi Ann" and "thanks, Ann". Or a title in quotation marks.
NAME = re.compile(r'(?<!\S)[a-z]+ (?=[A-Z][a-z])|(?<!\S)["“](?=[A-Z])|《')
MAX_NAMES = 9


def count_names(text: str) -> int:
    """About how many people, places and works the text names."""
    return min(len(NAME.findall(text)), MAX_NAMES)


def terms_of(text: str) -> list[str]:
    return [BASE_FORMS.get(term, term) for term in tokenize(text)]
