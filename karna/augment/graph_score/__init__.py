"""The features of the graph score: how each choice is linked to the question and to the passage."""

from karna.augment.graph_score.features import Fact, GraphFeatures

__all__ = ["Fact", "GraphFeatures"]
