"""Verbalize a knowledge graph. This package imports none of torch, transformers, datasets, pandas or spaCy."""

from karna.augment.api import ConceptNetAPI
from karna.augment.augmenter import Augmenter
from karna.augment.augmenter_settings import AugmenterSettings
from karna.augment.conceptnet import ConceptNet
from karna.augment.drawing import draw_subgraph
from karna.augment.graph import Edge, Graph
from karna.augment.templates import TEMPLATES
from karna.augment.verbalization import Phrase

__all__ = [
    "TEMPLATES",
    "Augmenter",
    "AugmenterSettings",
    "ConceptNet",
    "ConceptNetAPI",
    "Edge",
    "Graph",
    "Phrase",
    "draw_subgraph",
]
