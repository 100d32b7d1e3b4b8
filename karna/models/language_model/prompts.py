"""Write a question as a prompt, and its choices as the texts to score."""

import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from string import ascii_uppercase
from typing import Any

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from karna.errors import KarnaError, validate_names
from karna.models.choice_references import is_collective_reference, resolve_choice_references
from karna.models.language_model.language_model_settings import LanguageModelSettings
from karna.schema import Row, get_correct_indices
from karna.tables import read_rows

TEXT_TO_TEXT_PROMPTS = (
    "{context}\n{knowledge}\n\nQuestion: {question}\nOptions:\n{choices}\nAnswer:",
    # With a short passage or none, Flan-T5 continues the first template with an explanation instead of a choice.
    "{context}\n{knowledge}\n\n{question}\n\nOPTIONS:\n{choices}",
)
CAUSAL_PROMPT = "{context}\n{knowledge}\n\nQuestion: {question}\nAnswer:"
_MAX_SHORT_PASSAGE_LENGTH = 128  # in characters: one or two sentences
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_FIELDS_BY_SETTING = {
    "prompt": ("context", "knowledge", "question", "choices"),
    "choice_format": ("choice", "letter"),
    "answer_format": ("choice", "letter"),
}


@dataclass(frozen=True)
class Question:
    """The texts of one prompt. `choices` are distinct and in canonical order."""

    context: str
    question: str
    choices: tuple[str, ...]
    knowledge: str = ""
    lists_choices: bool = True


class PromptBuilder:
    """Fills the templates of `settings`, after the solved examples and inside the chat template."""

    def __init__(self, settings: LanguageModelSettings, tokenizer: PreTrainedTokenizerBase) -> None:
        templates = [settings.prompt] * 2 if isinstance(settings.prompt, str) else settings.prompt or []
        if len(templates) != 2:
            raise KarnaError(f"prompt has {len(templates)} templates. Give one, or two: with and without a passage.")
        formats = [("choice_format", settings.choice_format), ("answer_format", settings.answer_format)]
        for name, template in [("prompt", template) for template in templates] + formats:
            field_names, placeholders = _FIELDS_BY_SETTING[name], _PLACEHOLDER.findall(template)
            validate_names(placeholders, field_names, f"placeholder of {name}")
            if not placeholders:
                raise KarnaError(f"{name} has no placeholder. Use some of {field_names}, each in braces.")
        self._settings, self._tokenizer, self._templates = settings, tokenizer, templates
        self._has_listing = all("{choices}" in template for template in templates)
        if "{letter}" in settings.answer_format and not (self._has_listing and "{letter}" in settings.choice_format):
            raise KarnaError("answer_format has {letter}, so prompt needs {choices} and choice_format needs {letter}.")
        if settings.chat_template and not tokenizer.chat_template:
            raise KarnaError("chat_template is true, but the tokenizer has no chat template. Remove the setting.")
        special_tokens = {token.content for token in tokenizer.added_tokens_decoder.values() if token.special}
        # A literal first character lets `re` skip other text. A lookbehind would try every token at every index.
        starts = (f"{re.escape(token[0])}(?={re.escape(token[1:])})" for token in special_tokens if token[1:])
        self._special_token_pattern = re.compile("|".join(starts) or "(?!)")
        self._examples = []
        for row in settings.fewshot_data or ():
            question, choice_indices = self.parse_row(row)
            self._examples.append((question, self.build_answers(question)[choice_indices[row["label"]]]))

    def get_template(self, context: str) -> str:
        """Return the prompt's template for a row with the passage `context`, which may be empty."""
        long_template, short_template = self._templates
        max_short_length = _MAX_SHORT_PASSAGE_LENGTH if "{context}" in short_template else 0
        return short_template if len(context) <= max_short_length else long_template

    def parse_row(self, row: Row) -> tuple[Question, list[int]]:
        """Return the question of `row`, and for each of its choices the index in the question's."""
        choices = row["choices"]
        if self._settings.resolve_references:
            choices = [
                # "None of the above" needs no spelling out at the end of a list.
                choice if self._has_listing and is_collective_reference(choice) else resolved_choice
                for choice, resolved_choice in zip(choices, resolve_choice_references(choices))
            ]
        sorted_choices = sorted(set(choices), key=lambda choice: (is_collective_reference(choice), choice))
        question = Question(row["context"], row["question"], tuple(sorted_choices))
        return question, list(map(sorted_choices.index, choices))

    def build_answers(self, question: Question) -> list[str]:
        """Return the text to score for each choice of `question`."""
        return self._format_choices(self._settings.answer_format if question.lists_choices else "{choice}", question)

    def build_prompt(self, question: Question, is_prefix_only: bool = False) -> str:
        """Return the text that precedes an answer, or with `is_prefix_only` its part up to the end of the passage."""
        template = self.get_template(question.context)
        if is_prefix_only:
            template = "".join(template.partition("{context}")[:2]) if question.context else ""
        turns = []
        for example, answer in self._examples:
            # An example would reveal the label of its own row.
            if (example.question, example.choices) != (question.question, question.choices) or (
                question.context not in example.context
            ):
                turns += [self._fill_prompt(self.get_template(example.context), example), answer]
        turns.append(self._fill_prompt(template, question))
        if not self._settings.chat_template:
            solved_examples = [f"{prompt.rstrip()} {answer}" for prompt, answer in zip(turns[::2], turns[1::2])]
            return "\n\n".join([*solved_examples, turns[-1]])
        messages = [{"role": ("user", "assistant")[index % 2], "content": turn} for index, turn in enumerate(turns)]
        try:
            return self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        except TemplateError as error:
            raise KarnaError(f"The chat template failed ({error}). Set chat_template to false.") from error

    def _fill_prompt(self, template: str, question: Question) -> str:
        listing = self._format_choices(self._settings.choice_format, question) if question.lists_choices else []
        fields = {**vars(question), "choices": "\n".join(listing)}
        lines = [
            self._fill_template(line, fields)
            for line in template.split("\n")
            if not (names := _PLACEHOLDER.findall(line)) or any(fields[name] for name in names)
        ]
        return "\n".join(lines).lstrip("\n")

    def _format_choices(self, template: str, question: Question) -> list[str]:
        letters = ascii_uppercase if len(question.choices) <= 26 else map(str, range(1, len(question.choices) + 1))
        return [
            self._fill_template(template, {"choice": choice, "letter": letter})
            for choice, letter in zip(question.choices, letters)
        ]

    def _fill_template(self, template: str, fields: Mapping[str, str]) -> str:
        """Insert `fields`, with a space inside any special token that they spell, so that it stays text."""
        return _PLACEHOLDER.sub(lambda match: self._special_token_pattern.sub(r"\g<0> ", fields[match[1]]), template)


def select_examples(settings: LanguageModelSettings, data: Any) -> LanguageModelSettings:
    """Return `settings` with `num_fewshot` labeled rows of `data` as its `fewshot_data`, in a form that JSON holds."""
    if isinstance(data, str | PathLike):
        from karna.data import DataSource

        data = DataSource(data).read_split("train")
    rows: Sequence[Row] = [row for row in read_rows(data, "fewshot_data") if row["label"] is not None]
    example_count = max(len(rows), 1) if settings.num_fewshot is None else settings.num_fewshot
    if example_count > len(rows):
        raise KarnaError(f"num_fewshot is {example_count}, but only {len(rows)} rows have a label. Add labeled rows.")
    examples = [
        {"context": row["context"], "question": row["question"], "choices": row["choices"]}
        | {"label": get_correct_indices(row)[0]}
        for row in (rows[index] for index in sorted(random.Random(0).sample(range(len(rows)), example_count)))
    ]
    return replace(settings, num_fewshot=example_count, fewshot_data=examples or None)
