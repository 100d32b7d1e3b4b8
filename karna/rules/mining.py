"""Mine a rule set from stories, WordNet, SentiWordNet, Wikipedia, ConceptNet and pretrained models."""

import logging
from typing import get_args

from tqdm.auto import tqdm

from karna.augment import ConceptNet
from karna.rules.elements import ElementParser, Level
from karna.rules.event_edges import read_event_edges
from karna.rules.lexicon import build_lexicon
from karna.rules.optional_dependencies import import_optional_module, load_corpus
from karna.rules.relations import RELATIONS, Relation
from karna.rules.rule_set import RuleSet
from karna.rules.sentence_models import SentenceModel, Task
from karna.rules.sources import Sources
from karna.rules.stories import read_stories
from karna.utils.files import PathLike, resolve_existing_path

logger = logging.getLogger(__name__)


def mine_rule_set(
    stories: PathLike,
    wikipedia: PathLike | None,
    conceptnet: PathLike | ConceptNet | None,
    spacy_model: PathLike,
    vectors: PathLike | None,
    sentence_models: dict[Task, PathLike | None],
) -> RuleSet:
    """Mine every registered relation whose source is given. `karna.mine` documents the arguments."""
    # Open every input and dependency first, so that a missing one is reported before the slow steps.
    story_texts = read_stories(resolve_existing_path(stories))
    wikipedia_path = resolve_existing_path(wikipedia) if wikipedia else None
    vectors_path = resolve_existing_path(vectors) if vectors else None
    graph = conceptnet if conceptnet is None or isinstance(conceptnet, ConceptNet) else ConceptNet.load(conceptnet)
    import_optional_module("scipy")
    parser = ElementParser.load(str(spacy_model))
    load_corpus("wordnet")
    load_corpus("sentiwordnet")
    models = {task: SentenceModel.load(task, str(source)) for task, source in sentence_models.items() if source}

    story_elements = parser.tag_stories(story_texts)
    story_lemmas = {element.lemma for story in story_elements for element in story}
    event_edges = read_event_edges(graph, parser) if graph else []
    event_names = {name for edge in event_edges for name in (edge.antecedent, edge.consequent)}
    lexicon = build_lexicon(story_lemmas, event_names, parser.pipeline.vocab.vectors, vectors_path)
    if not lexicon.vectors.shape[1]:
        logger.warning(
            "%s has no word vectors, which the rule head depends on. Use en_core_web_lg, or pass --vectors.",
            parser.package,
        )
    sources = Sources(
        lexicon,
        story_elements,
        wikipedia_path,
        graph,
        event_edges,
        embedding_model=models.get("embedding"),
        sentiment_model=models.get("sentiment"),
        story_texts=story_texts,
    )
    return RuleSet(parser, lexicon, _mine_relations(sources), models)


def _mine_relations(sources: Sources) -> dict[str, Relation]:
    # The word relations are first, so that their initial parameters do not depend on the other relations.
    names = sorted(RELATIONS, key=lambda name: (get_args(Level).index(RELATIONS[name].level), name))
    relations = {}
    for name in tqdm(names, desc="Mining", unit=" relations", delay=2):
        relation_class = RELATIONS[name]
        needs = [relation_class.needs] if isinstance(relation_class.needs, str) else relation_class.needs or []
        if missing_sources := [source for source in needs if getattr(sources, source) is None]:
            logger.warning("The relation %s is omitted: --%s was not given.", name, missing_sources[0])
        else:
            relations[name] = relation_class(relation_class.mine(sources))
    return relations
