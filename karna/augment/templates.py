"""The phrase template and the ranking weight of each relation."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from string import Formatter

from karna.augment.grammar import FORMS, Constituent, inflect_term, pluralize_verb
from karna.errors import KarnaError

TEMPLATES = {
    # Table 1 of Jain and Singh 2019.
    "paper": {
        "RelatedTo": "{start} is related to {end}",
        "FormOf": "{start} is a form of {end}",
        "PartOf": "{start} is a part of {end}",
        "UsedFor": "{start} is used for {end}",
        "AtLocation": "{start} is at {end}",
        "Causes": "{start} causes {end}",
        "Synonym": "{start} is synonym of {end}",
        "Antonym": "{start} is antonym of {end}",
        "DerivedFrom": "{start} is derived from {end}",
    },
    # Every relation of ConceptNet except those in `_EXCLUDED_RELATION_PATTERN`.
    "grammatical": {
        "Antonym": "{start} is the opposite of {end}",
        "AtLocation": "{start} can be found at {end}",
        "CapableOf": "{start} can {end}",
        "Causes": "{start} causes {end}",
        "CausesDesire": "{start} makes you want to {end}",
        "CreatedBy": "{start} is created by {end}",
        "DefinedAs": "{start} is defined as {end}",
        "Desires": "{start} wants {end}",
        "DistinctFrom": "{start} is different from {end}",
        "Entails": "to {start} is also to {end}",
        "HasA": "{start} has {end}",
        "HasFirstSubevent": "{start} begins with {end}",
        "HasLastSubevent": "{start} ends with {end}",
        "HasPrerequisite": "{start} requires {end}",
        "HasProperty": "{start} is {end}",
        "HasSubevent": "{start} involves {end}",
        "InstanceOf": "{start} is an example of {end}",
        "IsA": "{start} is a kind of {end}",
        "LocatedNear": "{start} is near {end}",
        "MadeOf": "{start} is made of {end}",
        "MannerOf": "to {start} is a way to {end}",
        "MotivatedByGoal": "{start} is motivated by {end}",
        "NotCapableOf": "{start} cannot {end}",
        "NotDesires": "{start} does not want {end}",
        "NotHasProperty": "{start} is not {end}",
        "NotUsedFor": "{start} is not used for {end}",
        "ObstructedBy": "{start} is prevented by {end}",
        "PartOf": "{start} is a part of {end}",
        "ReceivesAction": "{start} can be {end}",
        "RelatedTo": "{start} is related to {end}",
        "SimilarTo": "{start} is similar to {end}",
        "SymbolOf": "{start} is a symbol of {end}",
        "Synonym": "{start} means the same as {end}",
        "UsedFor": "{start} is used for {end}",
    },
    # The same relations, with articles and inflection.
    "natural": {
        "Antonym": '"{start}" is the opposite of "{end}"',
        "AtLocation": "{start:noun} can be found {end:location}",
        "CapableOf": "{start:noun} can {end:verb}",
        "Causes": "{start:event} can lead to {end:situation}",
        "CausesDesire": "{start:situation} makes you want to {end:verb}",
        "CreatedBy": "{start:noun} is created by {end:noun}",
        "DefinedAs": "{start:noun} is defined as {end:noun}",
        "Desires": "{start:noun} wants {end:infinitive}",
        "DistinctFrom": '"{start}" is different from "{end}"',
        "Entails": "to {start:verb} is also to {end:verb}",
        "HasA": "{start:noun} has {end:substance}",
        "HasFirstSubevent": "{start:gerund} begins with {end:gerund}",
        "HasLastSubevent": "{start:gerund} ends with {end:gerund}",
        "HasPrerequisite": "{start:gerund} requires {end:situation}",
        "HasProperty": "{start:noun} is {end:predicate}",
        "HasSubevent": "{start:gerund} involves {end:gerund}",
        "InstanceOf": "{start:noun} is an example of {end:noun}",
        "IsA": "{start:noun} is a kind of {end:category}",
        "LocatedNear": "{start:noun} is near {end:noun}",
        "MadeOf": "{start:noun} is made of {end:substance}",
        "MannerOf": "to {start:verb} is a way to {end:verb}",
        "MotivatedByGoal": "{start:gerund} is motivated by {end:situation}",
        "NotCapableOf": "{start:noun} cannot {end:verb}",
        "NotDesires": "{start:noun} does not want {end:infinitive}",
        "NotHasProperty": "{start:noun} is not {end:predicate}",
        "NotUsedFor": "{start:noun} is not used for {end:gerund}",
        "ObstructedBy": "{start:noun} is prevented by {end:situation}",
        "PartOf": "{start:noun} is a part of {end:noun}",
        "ReceivesAction": "{start:noun} can be {end:participle}",
        "RelatedTo": '"{start}" is related to "{end}"',
        "SimilarTo": '"{start}" is similar to "{end}"',
        "SymbolOf": "{start:noun} is a symbol of {end:noun}",
        "Synonym": '"{start}" means the same as "{end}"',
        "UsedFor": "{start:noun} is used for {end:gerund}",
    },
}

# Weak relations state that two terms are associated, but not how. Every other relation has the weight 1.
WEAK_RELATION_WEIGHTS = {
    "RelatedTo": 0.3,
    "FormOf": 0.2,
    "DerivedFrom": 0.2,
    "SimilarTo": 0.4,
    "MannerOf": 0.3,
    "Entails": 0.5,
    "Synonym": 0.4,
    "Antonym": 0.5,
    "DistinctFrom": 0.5,
    "IsA": 0.7,
}

# Spelling, etymology, usage labels and DBpedia's facts are not common-sense knowledge.
_EXCLUDED_RELATION_PATTERN = re.compile(r"FormOf|DerivedFrom|Etymologically\w+|HasContext|ExternalURL|dbpedia/.+")
_IDENTIFIER_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[^\W_][^\W_A-Z]*")


def is_conceptnet_relation(relation: str) -> bool:
    """Return whether ConceptNet defines a relation with exactly this name."""
    return relation in TEMPLATES["grammatical"] or bool(_EXCLUDED_RELATION_PATTERN.fullmatch(relation))


def is_negative_relation(relation: str) -> bool:
    """Return whether a relation negates or contrasts, as `NotDesires` and `Antonym` do."""
    return relation in ("Antonym", "DistinctFrom", "ObstructedBy") or bool(re.match("Not[A-Z]", relation))


def build_default_templates(relations: Iterable[str]) -> dict[str, str]:
    """Derive a template from the name of each custom relation: `IsSoldAt` gives "{start} is sold at {end}"."""
    return {
        relation: " ".join(["{start}", *_IDENTIFIER_WORD_PATTERN.findall(relation), "{end}"]).lower()
        for relation in relations
        if not is_conceptnet_relation(relation)
    }


def fill_template(template: str, start: str, end: str) -> Constituent:
    """Insert two terms. If `template` opens with a plural term, the verb after it is made plural."""
    texts: list[str] = []
    is_plural, is_parsed = False, True
    for literal, field_name, form, _ in _parse_template(template):
        if is_plural and len(texts) == 2:
            literal = re.sub(r"(?<=^ )\w+", lambda match: pluralize_verb(match[0]), literal)
        texts.append(literal)
        if field_name:
            term = start if field_name == "start" else end
            constituent = inflect_term(term, form) if form else Constituent(term)
            is_plural, is_parsed = constituent.is_plural and texts == [""], is_parsed and constituent.is_parsed
            # "sleeping in" can end a phrase, but "waiting for" cannot start one.
            is_parsed &= texts != [""] or not term.endswith((" for", " against", " at", " to", " with"))
            texts.append(constituent.text)
    return Constituent("".join(texts), is_parsed=is_parsed)


def validate_templates(templates: Mapping[str, str]) -> None:
    """Raise `KarnaError` unless each template has the fields `{start}` and `{end}`, with or without a form."""
    for relation, template in templates.items():
        try:
            fields = [field for _, *field in _parse_template(template) if field[0] is not None]
        except ValueError:
            fields = []
        are_forms_valid = all(form in ("", *FORMS) and not conversion for _, form, conversion in fields)
        if {name for name, _, _ in fields} != {"start", "end"} or not are_forms_valid:
            raise KarnaError(
                f"templates[{relation!r}] must contain {{start}} and {{end}} and no other braces, got {template!r}. "
                f"Write it like '{{start}} treats {{end:noun}}', with no form or one of {', '.join(FORMS)}."
            )


@cache
def _parse_template(template: str) -> list[tuple[str, str | None, str | None, str | None]]:
    return list(Formatter().parse(template))
