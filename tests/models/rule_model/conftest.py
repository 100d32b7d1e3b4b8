import pytest

import karna
from karna.augment import ConceptNet
from tests.helpers import SAMPLE_DIRECTORY
from tests.models.rule_model.helpers import save_sentiment_model

EVENT_EDGES = [
    ("MotivatedByGoal", "go to restaurant", "hungry", 3.0),
    ("HasSubevent", "going to restaurant", "order food", 1.0),
    ("Causes", "not hungry", "leave table", 1.0),
]


@pytest.fixture(scope="package")
def sentiment_model_directory(encoder_directories, tmp_path_factory):
    return save_sentiment_model(encoder_directories["bert"], tmp_path_factory.mktemp("sentiment"))


@pytest.fixture(scope="package")
def sentence_rules_directory(tmp_path_factory, spacy_model, encoder_directories, sentiment_model_directory):
    """Rules between words, events and sentences."""
    karna.mine(
        SAMPLE_DIRECTORY / "stories.csv",
        directory := tmp_path_factory.mktemp("sentence_rules"),
        conceptnet=ConceptNet.load(EVENT_EDGES),
        spacy_model=spacy_model,
        embedding_model=encoder_directories["bert"],
        sentiment_model=sentiment_model_directory,
    )
    return directory
