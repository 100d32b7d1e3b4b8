"""The XML of COIN 2019 Task 1 and SemEval-2018 Task 11."""

from collections.abc import Iterator
from pathlib import Path

from lxml import etree

from karna.errors import KarnaError
from karna.schema import Label, convert_scores_to_label
from karna.tables.table import Record
from karna.utils.delimited import decode_text

_FLAG_SCORES = {"true": 1.0, "false": 0.0, "": 0.0}
# Any other element inside a passage separates words.
_INLINE_TAGS = frozenset(("a", "b", "i", "u", "s", "em", "strong", "span", "font", "mark", "small", "sub", "sup"))


def read_coin_records(content: bytes, path: Path, split: str, with_labels: bool) -> Iterator[Record]:
    """Yield a record in karna's columns for each `<question>`, with `split` as the first part of its id."""
    root = _parse_xml(content, path)
    if next(root.iter("instance"), None) is None and len(root):
        tags = list(dict.fromkeys(element.tag for element in root.iter(etree.Element)))
        raise KarnaError(
            f"{path}: no <instance> elements, only {tags!r:.200}. karna reads the schema of COIN and SemEval-2018: "
            '<instance><text>, <question text="...">, <answer text="..." correct="True">. Convert it to CSV or JSON.'
        )
    seen_ids = set()
    for instance_index, instance in enumerate(root.iter("instance")):
        context = _read_passage(instance, path)
        instance_id = instance.get("id", str(instance_index))
        scenario = {"scenario": instance.get("scenario")} if "scenario" in instance.attrib else {}
        for question_index, question in enumerate(instance.iter("question")):
            location = f"{path}, line {question.sourceline}"
            question_id = question.get("id", str(question_index))
            row_id = f"{split}/{instance_id}/{question_id}"
            if row_id in seen_ids:
                raise KarnaError(f"{location}: the ids {row_id} are used twice. Give each question its own.")
            seen_ids.add(row_id)
            answers = question.findall("answer")
            cells = {
                "id": row_id,
                "context": context,
                "question": _get_text_attribute(question, path),
                "choices": [_get_text_attribute(answer, path) for answer in answers],
                "label": _read_label(answers, location) if with_labels else None,
                "question_type": question.get("type"),
                "choice_ids": [answer.get("id", str(index)) for index, answer in enumerate(answers)],
                **scenario,
                "instance_id": instance_id,
                "question_id": question_id,
            }
            yield Record(location, cells)


def _parse_xml(content: bytes, path: Path) -> etree._Element:
    from bs4.dammit import EncodingDetector

    # Editors change a file's encoding and leave its declaration, so lxml is given UTF-8.
    text = decode_text(content, EncodingDetector.find_declared_encoding(content)).lstrip()
    parser = etree.XMLParser(encoding="utf-8", resolve_entities=False, no_network=True, load_dtd=False)
    try:
        root = etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError as error:
        raise KarnaError(
            f"{path}, line {error.lineno}: not readable XML ({error.msg}). Fix it, or copy the file again."
        ) from error
    declarations = root.getroottree().docinfo.internalDTD
    declares_entities = declarations is not None and declarations.entities()
    if declares_entities or parser.error_log.filter_types([etree.ErrorTypes.WAR_UNDECLARED_ENTITY]):
        raise KarnaError(f"{path}: uses XML entities, which karna does not expand. Replace them with their text.")
    return root


def _read_passage(instance: etree._Element, path: Path) -> str:
    text_elements = instance.findall("text")
    if not text_elements:
        raise KarnaError(f"{path}, line {instance.sourceline}: the instance has no <text>. Add it.")
    segments: list[str] = []
    needs_space = False
    for text_element in text_elements:
        for event, element in etree.iterwalk(text_element, events=("start", "end", "comment", "pi")):
            needs_space |= event in ("start", "end") and element.tag not in _INLINE_TAGS
            is_outside = event == "end" and element is text_element
            if not is_outside and (text := element.text if event == "start" else element.tail):
                is_joined = segments and not segments[-1][-1].isspace() and not text[0].isspace()
                segments.append(f" {text}" if needs_space and is_joined else text)
                needs_space = False
    return "".join(segments).strip()


def _get_text_attribute(element: etree._Element, path: Path) -> str:
    if (text := element.get("text")) is None:
        raise KarnaError(f'{path}, line {element.sourceline}: <{element.tag}> has no text="...". Add it.')
    return text.strip()


def _read_label(answers: list[etree._Element], location: str) -> Label:
    flags = [answer.get("correct", "").strip().lower() for answer in answers]
    if not any(flags):
        return None
    if "true" not in flags or not _FLAG_SCORES.keys() >= set(flags):
        raise KarnaError(f'{location}: the answers are flagged {flags}. Flag at least one as correct="True".')
    return convert_scores_to_label([_FLAG_SCORES[flag] for flag in flags], location)
