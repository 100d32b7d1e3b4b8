"""ConceptNet's edges between single words, as rules. This relation is not in the paper."""

import numpy as np

from karna.augment.conceptnet import MISSING_ID
from karna.augment.templates import TEMPLATES, is_negative_relation
from karna.rules.lexicon import Words
from karna.rules.relations.base import Arrays, Relation, look_up, pair_table
from karna.rules.sources import Sources


class ConceptNetEdges(Relation):
    """An edge of weight w costs `1 - w / (1 + w)`. A negative one, such as Antonym, costs `1 + w / (1 + w)`."""

    name = "conceptnet"
    neutral_cost = 1.0
    needs = "conceptnet"

    @staticmethod
    def mine(sources: Sources) -> Arrays:
        graph = sources.conceptnet
        assert graph
        words = ["" if " " in lemma else lemma for lemma in sources.lexicon.lemmas]
        term_ids = np.array([graph.get_term_id(word) if word else MISSING_ID for word in words])
        word_ids = np.flatnonzero(term_ids != MISSING_ID)
        word_ids_by_term = np.full(graph.term_count, MISSING_ID)
        word_ids_by_term[term_ids[word_ids]] = word_ids

        word_indices, adjacency_indices = graph.find_incident_edges(term_ids[word_ids])
        antecedent_ids = word_ids[word_indices]
        consequent_ids = word_ids_by_term[graph.get_neighbor_ids(adjacency_indices)]
        relation_signs = np.array([_get_cost_sign(relation) for relation in graph.relations])
        signs = relation_signs[graph.get_relation_ids(adjacency_indices)]
        weights = graph.get_weights(adjacency_indices).clip(0)
        costs = 1 + signs * weights / (1 + weights)

        is_rule = (consequent_ids != MISSING_ID) & (costs != 1)
        return pair_table(antecedent_ids[is_rule], consequent_ids[is_rule], costs[is_rule])

    def costs(self, premise: Words, hypothesis: Words) -> np.ndarray:
        return look_up(self.arrays, premise, hypothesis, self.neutral_cost)


def _get_cost_sign(relation: str) -> int:
    """Return -1 if an edge lowers the cost, 1 if it raises it, and 0 for a relation that has no template."""
    if relation not in TEMPLATES["grammatical"]:
        return 0
    return 1 if is_negative_relation(relation) else -1
