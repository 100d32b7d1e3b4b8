"""Add articles and inflection to English terms, which ConceptNet stores without them."""

# ruff: noqa: SIM905

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import simplemma

from karna.augment.inflection import find_gerund_stem, get_inflections, get_singular, has_word_class

_PREPOSITIONS = frozenset(
    """about above across after against along around at before behind below beside between by down during for from in
    inside into like near of off on onto out outside over than through to toward under up with without""".split()
)
_PARTICLES = frozenset({"away", "down", "off", "out", "up"})
_CONJUNCTIONS = frozenset({"and", "or"})
_PLURAL_DETERMINERS = frozenset("all both few many most other several these those two three four five six".split())
_DETERMINERS = _PLURAL_DETERMINERS | frozenset(
    "another any each every her his its less more much my no one our some their this your".split()
)
_PRONOUNS = frozenset(
    """anyone anything everyone everything him it itself me nothing oneself others somebody someone something
    somewhere them themselves us you yourself""".split()
)
# A term with one of these is a clause, which the rules below do not parse.
_CLAUSE_WORDS = frozenset(
    "are as be because but can he i if is not she so that there they was we what when where which who will".split()
)
# These are nouns too, but rarely the first noun of a compound.
_LIGHT_VERBS = frozenset(
    """break build buy catch cut do drink drive eat feel find gain get give go have hear help hit join keep kill leave
    listen look lose make meet move pass pay play put read ride run save sell serve sit spend start stay stop take talk
    turn use visit walk wash watch wear win""".split()
)
# The table lists a third of the nouns as both countable and uncountable. These mostly take no article.
_MASS_NOUNS = frozenset(
    """abuse access accuracy acid advice advocacy agony aid air alcohol algebra anatomy anxiety architecture arithmetic
    arousal art ash aspirin bamboo baseball basketball beauty bedtime beef beer behavior behaviour black bleach blood
    blue brass bread breakfast bronze butter camouflage cancer candy carbon care cargo cash cement cereal certainty
    chalk champagne change charcoal cheese chemistry childhood chocolate cider cinnamon clay coal coffee cold comfort
    concrete conditioner control copper coral corn cotton cream cricket crime curry damage danger dark death debt
    defense democracy detergent dinner dioxide dirt discomfort dishonesty doom dough dust effort energy evil exercise
    exhaust fabric failure farmland fat fear fertilizer fiber fire flannel flour fog foil food football fraud frost
    fruit fuel fun fungus fur garlic gas gasoline gel genocide geography geometry gin ginger glass glue gold good grace
    grain grammar grass gravy gray green grief guilt gum hair ham harmony hatred heat heaven hell help history home
    honey honor hope humor humour hunger ice injustice ink insomnia intercourse intimacy iron ivory ivy jail jam
    jealousy jelly joy juice justice knowledge labor labour lace land laughter laundry leather leisure lettuce liberty
    life light linen lipstick liquid liquor literature litter logic love lubricant lunch luxury machinery magic mail
    makeup marriage mass math matter meat medicine mercury metal methane midnight milk mold money monoxide mortar moss
    mould mouthwash mud mustard nature night noise nutmeg nylon oil ore oxygen pain paint panic paper pasta peace
    pepper perfume perjury philosophy photography plasma plaster plastic pleasure poker porcelain pornography pottery
    powder power practice pressure pride prison protein rage rain red relief rent respect rest rice royalty rubber rum
    rye safety salmon salt sand sauce school seaweed sex shade shampoo shelter silicone silk skin sleep smoke snow soap
    society soda soil solitude sorrow sound soup space speed sperm spring starch steam steel storage stress success
    sugar summer sunlight sunscreen supper support surgery survival sweat sympathy syrup tape tar tea terrain terror
    therapy thirst thunder time toast tobacco today tomorrow toothpaste torture travel trouble trust tuna tweed
    twilight urine velvet vinegar vinyl vodka volleyball volume vomit war waste water wax weather weight wheat white
    wind wine winter wood wool work yarn yeast yellow yesterday""".split()
)
_MASS_SUFFIX_PATTERN = re.compile(
    r"\w{3,}(ness|ity|ism|[ae]nc[ey]|ogy|ion|ing|ics|ment|th|dom|ship|work|ware|ia|itis|xide)"
)
# These have the suffix of a mass noun.
_COUNT_NOUNS = frozenset(
    """accomplishment accusation achievement action activity agreement alliance apartment appliance application
    appointment argument arrangement assignment assumption audition building calculation casino ceiling celebration
    cloth collection collision commitment community competition composition condiment condition conference confession
    connection consequence constellation convention conversation decision decoration demonstration department
    difference direction discussion distance distraction division document election emotion entity entrance environment
    equation erection evening examination experience experiment expression facility foundation function government
    harness illness illusion impression infection institution instrument intention intersection invention investigation
    investment invitation jellyfish lecture location malfunction mechanism meeting morning mouth occasion occupation
    operation opinion opportunity option organization ornament painting payment performance population position
    possession presentation profession question reaction reception reflection relationship religion reservation
    resolution revolution rhinoceros section sensation sentence session situation solution statement station
    subscription substance television transaction university vacation wedding witness""".split()
)
# In these compounds, a gerund modifies a noun. Some sources store it as a lemma: "park lot".
_GERUND_COMPOUND_PATTERN = re.compile(
    r"\b(bowl|color|cut|din|dress|fry|iron|liv|park|sew|shop|sleep|swim|wait|wash|wed|wrap)(?:e|[dmpt]?ing)? "
    r"(alley|bag|basket|board|book|cake|cart|center|day|dress|list|lot|machine|mall|pan|paper|pool|room)\b"
)
_DEFINITE_NOUNS = frozenset(
    "countryside earth environment future ground internet moon past sea sky sun universe world".split()
)
# These take "the" before "of", and these a possessive ending before another noun.
_RELATIONAL_NOUNS = frozenset("act bottom center edge end middle opposite reverse surface top".split())
_POSSESSOR_NOUNS = frozenset("child doctor farmer friend janitor neighbor parent person relative".split())
_SURFACE_NOUNS = frozenset(
    """beach ceiling desk earth farm floor freeway ground highway internet lawn map plate road roof shelf stove table
    wall""".split()
)
_VENUE_NOUNS = frozenset("airport cinema concert home party restaurant school station theater work zoo".split())
_VOWEL_SOUND_PATTERN = re.compile(r"(?!uni[^mn]|u[rst][aeiu]|eu|one\b)[aeiou]|hour|hono|honest|heir")
_PLURAL_VERBS = {"is": "are", "has": "have", "can": "can", "cannot": "cannot", "does": "do"}


class Constituent(NamedTuple):
    """An inflected term. `is_parsed` is false if the rules did not recognize it, so that it may be ungrammatical."""

    text: str
    is_plural: bool = False
    is_parsed: bool = True


@lru_cache(2**16)
def inflect_term(term: str, form: str) -> Constituent:
    """Return `term` in one of the `FORMS`: "knife" as a noun is "a knife", and "cut" as a gerund is "cutting"."""
    words = _GERUND_COMPOUND_PATTERN.sub(_restore_gerund, term).split()
    is_clause = not _CLAUSE_WORDS.isdisjoint(words[1:] if words[0] == "be" else words)
    if is_clause or "'" in term.replace("'s ", " "):
        return Constituent(term, is_parsed=False)
    return FORMS[form](words)


def pluralize_verb(verb: str) -> str:
    """Return the form of a third-person verb that agrees with a plural subject."""
    return _PLURAL_VERBS.get(verb, verb.removesuffix("s"))


def _restore_gerund(compound: re.Match[str]) -> str:
    inflections = get_inflections(compound[0].split()[0], "verb")
    return f"{inflections[2][0]} {compound[2]}" if inflections else compound[0]


def _format_noun(words: Sequence[str]) -> Constituent:
    if _GERUND_COMPOUND_PATTERN.match(" ".join(words)):
        return _format_chunks(words)
    is_modifier = has_word_class(words[0], "noun") or has_word_class(words[0], "adj")
    is_activity = not is_modifier or (len(words) > 1 and (words[0] in _LIGHT_VERBS or words[1] in _PARTICLES))
    if (find_gerund_stem(words[0]) and len(words) > 1) or (is_activity and _is_verb(words[0])):
        return _format_gerund(words)
    if _is_adjective(words):
        return Constituent(words[0], is_parsed=words[0].endswith("ing"))
    noun = _format_chunks(words)
    return noun._replace(is_parsed=False) if _PREPOSITIONS & {words[0], words[-1]} else noun


def _format_situation(words: Sequence[str]) -> Constituent:
    if _is_adjective(words) and not words[0].endswith("ing"):
        return Constituent(f"being {words[0]}")
    noun = _format_noun(words)
    # "light match" is an action and "phone number" is a thing, but both start with a noun that is also a verb.
    is_ambiguous = len(words) > 1 and _is_verb(words[0]) and words[0] in noun.text.split()[:2]
    return noun._replace(is_parsed=False) if is_ambiguous else noun


def _format_gerund(words: Sequence[str]) -> Constituent:
    if find_gerund_stem(words[0]):
        return _append_complement(words[0], words[1:])
    if not _is_verb(words[0]) or (len(words) == 1 and words[0] in ("air", "fire", "light", "rain", "water")):
        return _format_situation(words)
    return _append_complement("being" if words[0] == "be" else get_inflections(words[0], "verb")[2][0], words[1:])


def _format_event(words: Sequence[str]) -> Constituent:
    return _format_noun(words) if words[0] in _MASS_NOUNS else _format_gerund(words)


def _format_verb(words: Sequence[str]) -> Constituent:
    verb = find_gerund_stem(words[0]) or words[0]
    return _append_complement(verb, words[1:]) if _is_verb(verb) else Constituent(" ".join(words), is_parsed=False)


def _format_infinitive(words: Sequence[str]) -> Constituent:
    noun = _format_situation(words)
    if _is_adjective(words):
        return Constituent(f"to be {words[0]}")
    if not noun.text.partition(" ")[0].endswith("ing") or not _is_verb(words[0]):
        return noun
    verb = _format_verb(words)
    return verb._replace(text=f"to {verb.text}")


def _format_participle(words: Sequence[str]) -> Constituent:
    inflections = get_inflections(words[0], "verb")
    if words[0] == "found" or not inflections:
        return _append_complement(words[0], words[1:], is_parsed=words[0].endswith(("ed", "en", "t", "de", "nd")))
    has_object = len(words) > 1 and words[1] not in _PREPOSITIONS and not has_word_class(words[1], "adv")
    return _append_complement(inflections[1][0] or inflections[0][0], words[1:], is_parsed=not has_object)


def _format_predicate(words: Sequence[str]) -> Constituent:
    if has_word_class(words[0], "adj") or has_word_class(words[0], "adv") or words[0] in _PREPOSITIONS:
        return _format_chunks(words, starts_with_adjective=True)
    if len(words) > 1 and words[1] in _PREPOSITIONS and _is_verb(words[0]):
        return _format_participle(words)
    return _format_chunks(words)._replace(is_parsed=False)


def _format_location(words: Sequence[str]) -> Constituent:
    if " ".join(words) in ("outdoors", "indoors", "everywhere", "underground", "underwater"):
        return Constituent(words[0])
    location = _format_chunks(words)
    if words[0] in _PREPOSITIONS:
        return location
    preposition = "on" if words[-1] in _SURFACE_NOUNS else "at" if words[-1] in _VENUE_NOUNS else "in"
    return location._replace(text=f"{preposition} {location.text}")


def _format_category(words: Sequence[str]) -> Constituent:
    category = _format_chunks([*words[:-1], get_singular(words[-1]) or words[-1]] if len(words) < 3 else words)
    return category._replace(text=re.sub("^an? ", "", category.text))


def _append_complement(verb: str, words: Sequence[str], is_parsed: bool = True) -> Constituent:
    if not words:
        return Constituent(verb, is_parsed=is_parsed)
    if verb in ("be", "being") and not has_word_class(words[0], "adj") and _is_verb(words[0]):
        is_parsed = False  # "be attack" is a passive, and "be nurse" is not.
    if (
        re.fullmatch("(go|listen|wait|talk|sleep)(ing)?|come|coming|lie|lying", verb)
        and words[0] not in (*_PREPOSITIONS, "home")
        and not words[0].endswith("ing")
    ):
        is_parsed = False
    is_copula = bool(re.match("be(ing)?$|becom|feel|get|stay|keep|look|fall", verb))
    complement = _format_chunks(words, starts_with_adjective=is_copula or not has_word_class(words[-1], "noun"))
    if re.fullmatch("get(ting)?", verb) and complement.text in ("fire", "pay", "dress", "bore", "tire", "lose"):
        is_parsed = False  # Some sources store the lemmas of "get fired".
    return Constituent(f"{verb} {complement.text}", is_parsed=is_parsed and complement.is_parsed)


def _format_chunks(words: Sequence[str], starts_with_adjective: bool = False) -> Constituent:
    """Split `words` at prepositions and conjunctions, and format each part. The first determines the number."""
    chunks: list[Constituent] = []
    for is_connective, group in groupby(words, lambda word: word in _PREPOSITIONS or word in _CONJUNCTIONS):
        chunk_words, connective = list(group), chunks[-1].text.rpartition(" ")[2] if chunks else ""
        first_word, last_word = chunk_words[0], chunk_words[-1]
        is_verb = _is_verb(first_word) and not has_word_class(first_word, "adj")
        is_verb = is_verb and (
            (first_word in _LIGHT_VERBS and (len(chunk_words) > 1 or connective == "to"))
            or not has_word_class(first_word, "noun")
        )
        is_adjective = all(has_word_class(word, "adj") or has_word_class(word, "adv") for word in chunk_words)
        if is_connective:
            chunk = Constituent(" ".join(chunk_words), is_parsed=last_word not in ("and", "or", "of", "than", "to"))
            chunk = chunk._replace(is_parsed=chunk.is_parsed or chunk_words != list(words[-len(chunk_words) :]))
        elif is_verb and connective:
            chunk = _format_verb(chunk_words) if connective == "to" else _format_gerund(chunk_words)
            chunk = chunk._replace(is_parsed=chunk.is_parsed and connective not in _CONJUNCTIONS)
        elif is_adjective and ((starts_with_adjective and not chunks) or not has_word_class(last_word, "noun")):
            chunk = Constituent(" ".join(chunk_words), is_parsed=starts_with_adjective)
        elif connective == "of" and get_inflections(last_word, "noun") and len(chunk_words) == 1:
            chunk = _format_substance(chunk_words)
        elif (connective, *chunk_words) in (("to", "bed"), ("in", "bed"), ("to", "church")):
            chunk = Constituent(first_word)
        elif len(chunk_words) == 1 and first_word in _RELATIONAL_NOUNS and f"{first_word} of " in " ".join(words):
            chunk = Constituent(f"the {first_word}")
        else:
            chunk = _format_noun_chunk(chunk_words)
        chunks.append(chunk)
    text = " ".join(chunk.text for chunk in chunks)
    return Constituent(text, chunks[0].is_plural or "and" in words, all(chunk.is_parsed for chunk in chunks))


def _format_substance(words: Sequence[str]) -> Constituent:
    """Format a noun without an article: "wood" stays, and "atom" gives "atoms"."""
    noun = _format_noun_chunk(words)
    if len(words) > 2 or not noun.text.startswith(("a ", "an ")):
        return _format_chunks(words) if len(words) > 1 else noun
    return noun._replace(text=" ".join([*words[:-1], _get_plural(words[-1])]), is_plural=True)


def _format_noun_chunk(words: Sequence[str]) -> Constituent:
    """Format determiners and modifiers followed by a noun."""
    *modifiers, head = words = [*words[:-1], "building" if words[-1] == "build" else words[-1]]
    singular = get_singular(head)
    if head in _PRONOUNS or head in _DETERMINERS:
        return Constituent(" ".join(words), is_parsed=not modifiers)
    if not singular and not has_word_class(head, "noun"):
        if has_word_class(head.capitalize(), "noun"):
            return Constituent(" ".join(words).title(), is_parsed=not modifiers)
        if _is_verb(head) or has_word_class(head, "adj") or not simplemma.is_known(f"{head}s", "en"):
            return Constituent(" ".join(words), is_parsed=bool(find_gerund_stem(head)) and not modifiers)

    has_determiner = words[0] in _DETERMINERS or words[0].isdigit()
    content_modifiers = [word.removesuffix("'s") for word in modifiers[has_determiner:]]
    is_parsed = len(content_modifiers) <= 1 + any(has_word_class(word, "adj") for word in content_modifiers[:1])
    is_parsed &= all(
        has_word_class(word, "adj") or has_word_class(word, "noun") or find_gerund_stem(word)
        for word in content_modifiers
    )
    is_parsed &= _PRONOUNS.isdisjoint(modifiers) and _DETERMINERS.isdisjoint(content_modifiers)
    text = " ".join([*(f"{word}'s" if word in _POSSESSOR_NOUNS else word for word in modifiers), head])
    is_countable = not singular and _is_countable(head)
    if (
        is_countable and (words[0] in _PLURAL_DETERMINERS or words[0] in ("some", "more") or words[0].isdigit())
    ) or text == "thing":
        return Constituent(" ".join([*modifiers, _get_plural(head)]), True, is_parsed)
    if not has_determiner and (text in _DEFINITE_NOUNS or re.match(r"(best|first|last|same|\w{3,}est) ", text)):
        text = f"the {text}"
    elif not has_determiner and is_countable:
        text = f"{'an' if _VOWEL_SOUND_PATTERN.match(text) else 'a'} {text}"
    return Constituent(text, bool(singular), is_parsed)


def _is_countable(noun: str) -> bool:
    if noun in _MASS_NOUNS or noun in _COUNT_NOUNS or noun in ("deer", "sheep"):
        return noun not in _MASS_NOUNS
    (plurals,) = get_inflections(noun, "noun") or [[]]
    if noun not in plurals:
        return not find_gerund_stem(noun)
    # The more frequent form is listed first.
    return plurals[0] != noun and not _MASS_SUFFIX_PATTERN.fullmatch(noun)


def _get_plural(noun: str) -> str:
    return "people" if noun == "person" else (get_inflections(noun, "noun") or [[f"{noun}s"]])[0][0]


def _is_adjective(words: Sequence[str]) -> bool:
    # The table also lists "small" and "homeless" as nouns, which have no plural of their own.
    is_noun = get_inflections(words[0], "noun") not in ([], [[words[0]]]) or words[0] in _MASS_NOUNS
    return len(words) == 1 and has_word_class(words[0], "adj") and not is_noun


def _is_verb(word: str) -> bool:
    return word == "be" or (word not in _PREPOSITIONS and len(get_inflections(word, "verb")) == 4)


# The format specifications of a template's fields, as in "{start:noun} is used for {end:gerund}".
FORMS: dict[str, Callable[[Sequence[str]], Constituent]] = {
    "noun": _format_noun,
    "situation": _format_situation,
    "gerund": _format_gerund,
    "event": _format_event,
    "verb": _format_verb,
    "infinitive": _format_infinitive,
    "participle": _format_participle,
    "predicate": _format_predicate,
    "location": _format_location,
    "category": _format_category,
    "substance": _format_substance,
}
