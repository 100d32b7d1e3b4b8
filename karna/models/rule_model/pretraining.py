"""`karna.mine`, the rule head's pretraining. It writes a directory that `karna train` loads like any other model."""

import logging
import os
from pathlib import Path

import torch

from karna.augment import ConceptNet
from karna.models.configuration import KarnaConfig
from karna.models.rule_model.rule_modeling import RuleConfig, RulesForMultipleChoice
from karna.rules.mining import mine_rule_set
from karna.rules.rule_set import RuleSet
from karna.settings import convert_setting
from karna.utils.files import PathLike
from karna.utils.model_directory import stage_model_directory, validate_model_directory

logger = logging.getLogger(__name__)


def mine(
    stories: PathLike,
    output_dir: PathLike,
    *,
    wikipedia: PathLike | None = None,
    conceptnet: PathLike | ConceptNet | None = None,
    spacy_model: PathLike = "en_core_web_lg",
    vectors: PathLike | None = None,
    embedding_model: PathLike | None = None,
    sentiment_model: PathLike | None = None,
    overwrite_output_dir: bool = False,
) -> None:
    """Mine inference rules, and save them with an untrained rule model.

    Args:
        stories: A CSV or TSV file with the columns `sentence1`, `sentence2` and so on.
        output_dir: The model directory to write.
        wikipedia: A table of source and target titles, or a `pages-articles` dump, for the `association` relation.
        conceptnet: A graph, or any source of `ConceptNet.load`, for the two `conceptnet` relations.
        spacy_model: The package name or directory of an English spaCy model.
        vectors: A word2vec file, which replaces the spaCy model's vectors.
        embedding_model: The Hub id or directory of a mean-pooled sentence encoder, such as
            "sentence-transformers/all-MiniLM-L6-v2", for the relations between sentences.
        sentiment_model: That of a classifier with the labels "positive" and "negative", such as
            "distilbert/distilbert-base-uncased-finetuned-sst-2-english". Prediction requires both models too.
        overwrite_output_dir: Whether to replace a model in `output_dir`, with its card and checkpoints. Other
            files there are not changed, and an input is never deleted.

    Raises:
        KarnaError: If an input or a dependency is missing or invalid, or `output_dir` may not be written.

    Example:
        ```python
        karna.mine("stories.csv", "runs/mined", conceptnet="conceptnet")
        trainer = karna.MultipleChoiceTrainer("runs/mined", karna.MultipleChoiceArguments("runs/rules"), rows)
        trainer.train()
        ```
    """
    output_directory = Path(output_dir).expanduser()
    overwrite = convert_setting("overwrite_output_dir", overwrite_output_dir, bool)
    graph_source = conceptnet.source if isinstance(conceptnet, ConceptNet) else conceptnet
    sources = (stories, wikipedia, graph_source, spacy_model, vectors, embedding_model, sentiment_model)
    input_paths = [Path(source).expanduser() for source in sources if isinstance(source, str | os.PathLike)]
    validate_model_directory(output_directory, overwrite, input_paths)
    rule_set = mine_rule_set(
        stories,
        wikipedia,
        conceptnet,
        spacy_model,
        vectors,
        {"embedding": embedding_model, "sentiment": sentiment_model},
    )
    model = _initialize_model(rule_set)
    with stage_model_directory(output_directory) as staging_directory:
        # Another process may have saved a model there during mining.
        validate_model_directory(output_directory, overwrite)
        rule_set.save(staging_directory)
        model.save_pretrained(staging_directory)
        KarnaConfig().save(staging_directory)
    logger.info("Wrote %s to %s.", ", ".join(rule_set.relations), output_directory)


def _initialize_model(rule_set: RuleSet) -> RulesForMultipleChoice:
    """Create the model from a fixed seed, without changing the caller's RNG state."""
    config = RuleConfig(
        relations=rule_set.relations, vector_size=rule_set.lexicon.vectors.shape[1], story_evidence=True
    )
    if similarity := rule_set.relations.get("sentence_similarity"):
        config.embedding_size = len(similarity.arrays["matrix"])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return RulesForMultipleChoice(config)
