"""Parse rows into the premises and hypotheses that the rule model scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from karna.errors import validate_names
from karna.models.processor import Processor
from karna.models.rule_model.explanations import AppliedRule, ChoiceTerms, iter_choice_terms
from karna.models.rule_model.rule_inputs import EncodedChoice, RuleFeatures, RuleInputBuilder, RuleInputs, SplitBatch
from karna.models.rule_model.rule_settings import RuleSettings
from karna.models.rule_model.style import extract_ngram_ids
from karna.models.source import ModelSource
from karna.rules.elements import Element, Level, find_events, find_sentences, select_content_words
from karna.rules.relations import Relation
from karna.rules.rule_set import RuleSet
from karna.schema import Row

if TYPE_CHECKING:
    from karna.models.rule_model.rule_modeling import RuleConfig, RuleOutput, RulesForMultipleChoice

# A longer text is truncated at its start.
MAX_CONTEXT_CHARACTERS = 10_000
MAX_QUESTION_OR_CHOICE_CHARACTERS = 1000


class RuleProcessor(Processor):
    """The rule head's processor. The premise is the passage and question, and each choice is a hypothesis.

    Args:
        source: The directory or Hub repository that contains the rule set.
        config: The model's config, which lists the mined relations.
        settings: The head's settings.
    """

    settings: RuleSettings
    settings_class = RuleSettings
    reads_other_columns = False
    training_defaults: ClassVar[Mapping[str, Any]] = {
        "learning_rate": 0.01,
        "num_train_epochs": 3,
        "weight_decay": 0.2,
        "per_device_train_batch_size": 32,
        "max_grad_norm": 0.0,
    }

    def __init__(self, source: ModelSource, config: "RuleConfig", settings: RuleSettings) -> None:
        relation_names = sorted(set(settings.relations or config.relations))
        validate_names(relation_names, config.relations, "or unmined relation")
        self.settings = replace(settings, relations=relation_names)
        self._story_evidence = config.story_evidence if settings.story_evidence is None else settings.story_evidence
        self.rule_set = RuleSet.load(source)
        self._relations: dict[Level, list[Relation]] = {"word": []}  # the word prior requires no relation
        for relation in map(self.rule_set.relations.__getitem__, relation_names):
            self._relations.setdefault(relation.level, []).append(relation)
        self._input_builder = RuleInputBuilder(self.rule_set.lexicon, self._relations)

    def adapt(self, model: "RulesForMultipleChoice") -> None:
        model.settings = self.settings

    def encode(self, rows: Sequence[Row]) -> list[RuleFeatures]:
        texts_by_row = [_truncate_texts(row) for row in rows]
        # The texts are parsed separately, so that a passage is parsed once for all its questions.
        parses = self.rule_set.parser.parse_texts(chain.from_iterable(texts_by_row))
        elements = {text: self._find_elements(text, tokens) for text, tokens in parses.items()}
        sentences = {element.lemma for levels in elements.values() for element in levels.get("sentence", [])}
        model_outputs = {str(task): model.encode(sentences) for task, model in self.rule_set.sentence_models.items()}
        encoded_rows = []
        for row, (context, question, *choices) in zip(rows, texts_by_row):
            sentence_count = parses[context][-1].sentence + 1 if parses[context] else 0
            features = RuleFeatures(
                premise=_build_premise(elements[context], elements[question], sentence_count),
                choices=[EncodedChoice(elements[choice], *extract_ngram_ids(choice)) for choice in choices],
                model_outputs=model_outputs,
                arrays=None,
                truncated=[context, question, *choices] != [row["context"], row["question"], *row["choices"]],
            )
            encoded_rows.append(self._input_builder.precompute_arrays(features))
        return encoded_rows

    def collate(self, features: Sequence[RuleFeatures]) -> dict[str, RuleInputs | SplitBatch]:
        micro_batches = self._input_builder.split_batch(features)
        if len(micro_batches) == 1:
            return {"inputs": self._input_builder.build_inputs(features)}
        choice_counts = [len(question["choices"]) for question in features]
        return {"inputs": SplitBatch(self._input_builder, micro_batches, choice_counts)}

    def evidence(self, features: Sequence[RuleFeatures], output: "RuleOutput") -> list[list[list[str]]]:
        evidence = (
            terms.list_story_evidence() if self._story_evidence else terms.list_evidence(self.settings.gamma)
            for terms in self._iter_choice_terms(features, output)
        )
        return [list(islice(evidence, len(question["choices"]))) for question in features]

    def contributions(self, features: RuleFeatures, output: "RuleOutput") -> list[list[AppliedRule]]:
        return [terms.list_rules(self.settings.gamma) for terms in self._iter_choice_terms([features], output)]

    def save_pretrained(self, directory: str | Path) -> None:
        self.rule_set.save(Path(directory))

    def _find_elements(self, text: str, tokens: list[Element]) -> dict[Level, list[Element]]:
        """Return the elements of `text`, whose parse is `tokens`, for each level in use."""
        elements: dict[Level, list[Element]] = {"word": select_content_words(tokens)}
        if "event" in self._relations:
            elements["event"] = find_events(tokens, self.rule_set.lexicon.ids)
        if "sentence" in self._relations:
            elements["sentence"] = find_sentences(tokens, text)
        return elements

    def _iter_choice_terms(self, questions: Sequence[RuleFeatures], output: "RuleOutput") -> Iterator[ChoiceTerms]:
        for micro_batch, terms in zip(self._input_builder.split_batch(questions), output.terms):
            yield from iter_choice_terms(micro_batch, terms, self._relations)


def _truncate_texts(row: Row) -> list[str]:
    """Return the context, the question and the choices, each within its length limit."""
    short_texts = [text[-MAX_QUESTION_OR_CHOICE_CHARACTERS:] for text in (row["question"], *row["choices"])]
    return [row["context"][-MAX_CONTEXT_CHARACTERS:], *short_texts]


def _build_premise(
    context: dict[Level, list[Element]], question: dict[Level, list[Element]], sentence_offset: int
) -> dict[Level, list[Element]]:
    """Concatenate each level's elements, with the question's sentences numbered from `sentence_offset`."""
    return {
        level: context[level] + [element._replace(sentence=sentence_offset + element.sentence) for element in elements]
        for level, elements in question.items()
    }
