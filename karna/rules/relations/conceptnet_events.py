"""ConceptNet's edges between events of one or several words, as rules. This relation is not in the paper."""

import numpy as np

from karna.rules.lexicon import Words
from karna.rules.relations.base import Arrays, Relation, look_up, pair_table
from karna.rules.sources import Sources


class ConceptNetEvents(Relation):
    """An edge of weight w from an event to a later one costs `-w / (1 + w)`."""

    name = "conceptnet_events"
    level = "event"
    negation_reverses = True
    needs = "conceptnet"

    @staticmethod
    def mine(sources: Sources) -> Arrays:
        event_ids = sources.lexicon.ids
        antecedent_ids = np.array([event_ids[edge.antecedent] for edge in sources.event_edges], np.int64)
        consequent_ids = np.array([event_ids[edge.consequent] for edge in sources.event_edges], np.int64)
        weights = np.array([edge.weight for edge in sources.event_edges])
        return pair_table(antecedent_ids, consequent_ids, -weights / (1 + weights))

    def costs(self, premise: Words, hypothesis: Words) -> np.ndarray:
        return look_up(self.arrays, premise, hypothesis, self.neutral_cost)
