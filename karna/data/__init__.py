"""Readers for each format, all of which yield the same row."""

from karna.data.data_source import DataSource
from karna.data.load import load_dataset
from karna.data.mixture import Mixture

__all__ = ["DataSource", "Mixture", "load_dataset"]
