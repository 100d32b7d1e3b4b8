"""Read ConceptNet's edges that state which event follows which."""

from typing import NamedTuple

import numpy as np

from karna.augment import ConceptNet
from karna.rules.elements import EVENT_WINDOW_SIZE, ElementParser, select_content_words

_FORWARD_RELATIONS = ("Causes", "CausesDesire", "HasSubevent", "HasFirstSubevent", "HasLastSubevent")
_BACKWARD_RELATIONS = ("MotivatedByGoal", "HasPrerequisite")  # a goal or a prerequisite precedes its event
_NEGATIVE_LEMMAS = {"not", "no", "never", "without"}


class EventEdge(NamedTuple):
    """Two events in temporal order, each named by the lemmas of its content words, as `find_events` does."""

    antecedent: str
    consequent: str
    weight: float


def read_event_edges(graph: ConceptNet, parser: ElementParser) -> list[EventEdge]:
    """Return the edges between events that a sentence can contain, which excludes long and negated terms."""
    term_ids, adjacency_indices = graph.find_incident_edges(np.arange(graph.term_count))
    is_event_relation = np.isin(graph.relations, _FORWARD_RELATIONS + _BACKWARD_RELATIONS)
    mask = is_event_relation[graph.get_relation_ids(adjacency_indices)] & graph.is_outgoing(adjacency_indices)
    edges = list(map(graph.get_edge, term_ids[mask].tolist(), adjacency_indices[mask].tolist()))

    terms = sorted({term for edge in edges for term in (edge.start, edge.end)})
    names = {}
    for term, tokens in zip(terms, parser.tag_stories([(term,) for term in terms])):
        lemmas = [word.lemma for word in select_content_words(tokens)]
        if 0 < len(lemmas) <= EVENT_WINDOW_SIZE and _NEGATIVE_LEMMAS.isdisjoint(token.lemma for token in tokens):
            names[term] = " ".join(lemmas)

    event_edges = []
    for edge in edges:
        first, second = (edge.start, edge.end) if edge.relation in _FORWARD_RELATIONS else (edge.end, edge.start)
        if first in names and second in names and names[first] != names[second] and edge.weight > 0:
            event_edges.append(EventEdge(names[first], names[second], edge.weight))
    return event_edges
