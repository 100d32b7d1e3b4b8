"""`karna.find_rules`, which lists the mined rules of an antecedent."""

import numpy as np

from karna.errors import KarnaError
from karna.models.source import ModelSource, wrap_load_errors
from karna.rules.rule_set import RuleSet
from karna.settings import PositiveInt, convert_setting
from karna.utils.files import PathLike

_FREQUENT_WORD_COUNT = 2000


def find_rules(model: PathLike, antecedent: str, limit: int = 5) -> dict[str, dict[str, float]]:
    """List what follows a word or an event under each mined relation, except those between sentences.

    Args:
        model: The directory or Hub id of a mined or trained rule model.
        antecedent: A lemma such as "hungry", or the lemmas of an event's content words, such as "go restaurant".
        limit: The maximum number of rules per relation.

    Returns:
        For each relation that has any, the consequents that cost less than an unknown pair, with their mined costs.
        The stories' 2,000 most frequent words are first, because the costs of rare words are noisy.

    Raises:
        KarnaError: If the model has no rules, or `antecedent` is not in its lexicon.

    Example:
        >>> karna.find_rules("runs/mined", "hungry")["narrative_pmi"]
    """
    limit = convert_setting("limit", limit, PositiveInt)
    name = " ".join(convert_setting("antecedent", antecedent, str).casefold().split())
    with wrap_load_errors(source := ModelSource(model)):
        rule_set = RuleSet.load(source)
    lexicon = rule_set.lexicon
    if not lexicon.ids.get(name):
        raise KarnaError(f"{source} has no word or event {antecedent!r:.80}. Give a lemma, such as 'eat' for 'ate'.")
    premise, candidates = lexicon.look_up([name]), lexicon.look_up(lexicon.lemmas)
    frequencies = rule_set.relations["narrative_pmi"].arrays["after"]
    is_rare = frequencies <= np.sort(frequencies)[-_FREQUENT_WORD_COUNT:][0]

    rules = {}
    for relation_name, relation in rule_set.relations.items():
        if relation.level == "sentence" or (relation.level == "word" and " " in name):
            continue
        costs = relation.costs(premise, candidates)[0].astype(float)
        order = np.lexsort((-frequencies, costs, is_rare & (relation.level == "word")))
        word_ids = order[(costs[order] < relation.neutral_cost) & (order != premise.ids)][:limit]
        if word_ids.size:
            rules[relation_name] = {lexicon.lemmas[word_id]: round(costs.item(word_id), 2) for word_id in word_ids}
    return rules
