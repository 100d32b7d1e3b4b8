"""Read the links between Wikipedia articles, from a table of links or a `pages-articles` dump."""

import re
from array import array
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from html import unescape
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from lxml import etree
from tqdm.auto import tqdm

from karna.errors import KarnaError
from karna.utils.delimited import read_delimited
from karna.utils.files import get_format_suffix, open_decompressed, read_bytes

# mwparserfromhell finds the same links to articles at a thirtieth of the speed, which is hours for a full dump.
# A comment, which may be unclosed, or an element whose content is not wikitext.
_UNPARSED_PATTERN = re.compile(
    r"<!--.*?(?:-->|\Z)"
    r"|<(nowiki|pre|math|chem|ce|source|syntaxhighlight|score|hiero|graph|templatedata|includeonly)"
    r"(?:\s[^<>]*)?(?<!/)>(?:(?!<\1\b).)*?</\1\s*>",  # the lookahead keeps unclosed tags linear in time
    re.DOTALL | re.IGNORECASE,
)
# The target has no character that titles exclude. The label ends at the first "]]", and contains no other link.
_LINK_TARGET_PATTERN = re.compile(r"\[\[(?!\[)([^\[\]{}<>|\n]+)(?:\|(?:(?!\[\[).)+?)?\]\]", re.DOTALL)
_ENTITY_PATTERN = re.compile(r"&#?\w+;")
_DIRECTION_MARKS = dict.fromkeys([0x200E, 0x200F, *range(0x202A, 0x202F)])
_MAIN_NAMESPACE = "0"
_MAX_REDIRECT_HOPS = 2  # Wikipedia's bots shorten longer chains


class IncomingLinks(NamedTuple):
    """The result of `read_incoming_links`.

    Attributes:
        article_ids: For each word that is an article's title, the ascending ids of the articles that link to it.
        article_count: The number of articles in the file.
    """

    article_ids: Mapping[str, Sequence[int]]
    article_count: int


class _Page(NamedTuple):
    title: str
    redirect_target: str | None
    text: str


def read_incoming_links(path: Path, words: Container[str]) -> IncomingLinks:
    """Find the articles that link to each word's article, following redirects.

    Args:
        path: A `pages-articles` XML dump, or a table of source and target titles. It may be compressed.
        words: The case-folded titles to collect links for.

    Returns:
        The links, and the number of articles.

    Raises:
        KarnaError: If the file is malformed, or no link leads to one of `words`.
    """
    if get_format_suffix(path).startswith(".xml"):
        # Two passes, since a redirect can follow the links to it, and all links do not fit in memory.
        redirects = {page.title: page.redirect_target for page in _iter_pages(path) if page.redirect_target}
        links = _invert_links(_iter_article_links(path), redirects, words)
    else:
        links = _invert_links(_read_link_table(path).values(), {}, words)
    if not links.article_ids:
        raise KarnaError(f"{path}: no link leads to a known word. Pass a pages-articles dump, or a table of links.")
    return links


def _invert_links(
    targets_by_article: Iterable[Iterable[str]], redirects: Mapping[str, str], words: Container[str]
) -> IncomingLinks:
    def resolve_title(title: str) -> str:
        for _ in range(_MAX_REDIRECT_HOPS):
            title = redirects.get(title, title)
        return title

    word_redirects = [title for title in redirects if title.casefold() in words]
    word_redirect_targets = set(map(resolve_title, word_redirects))
    article_ids_by_target: dict[str, array[int]] = defaultdict(lambda: array("i"))
    article_count = 0
    for targets in targets_by_article:
        article_count += 1
        for target in set(map(resolve_title, targets)):
            if target in word_redirect_targets or target.casefold() in words:
                article_ids_by_target[target].append(article_count)

    article_ids_by_word = {}
    for title in sorted({*article_ids_by_target, *word_redirects}):  # sorted, so that "Cat" overrides "CAT"
        if title.casefold() in words and (article_ids := article_ids_by_target.get(resolve_title(title))):
            article_ids_by_word[title.casefold()] = article_ids
    return IncomingLinks(article_ids_by_word, article_count)


def _normalize_title(title: str) -> str:
    title = " ".join(normalize("NFC", title).replace("_", " ").split())
    return title[:1].upper() + title[1:]


def _iter_article_links(path: Path) -> Iterator[Iterable[str]]:
    """Yield the link targets of each article in a dump."""
    for page in _iter_pages(path):
        if not page.redirect_target:
            yield _iter_link_targets(page.text)


def _iter_link_targets(wikitext: str) -> Iterator[str]:
    """Yield the titles that MediaWiki links to, except through templates, which are not expanded."""
    # A comment is removed, whereas an element still separates the text around it.
    text = _UNPARSED_PATTERN.sub(lambda match: "<>" if match[1] else "", wikitext)
    for target in _LINK_TARGET_PATTERN.findall(text):
        decoded_target = _ENTITY_PATTERN.sub(lambda match: unescape(match[0]), unquote(target))
        title = decoded_target.partition("#")[0].translate(_DIRECTION_MARKS)
        if title := _normalize_title(title.lstrip(" _").removeprefix(":")):
            yield title


def _iter_pages(path: Path) -> Iterator[_Page]:
    """Stream the pages of a dump's main namespace."""
    with open_decompressed(path) as stream:
        events = etree.iterparse(stream, tag="{*}page", resolve_entities=False, no_network=True)
        try:
            for _, page in tqdm(events, desc=f"Reading {path.name}", unit=" pages", delay=2):
                if page.findtext("{*}ns", _MAIN_NAMESPACE) == _MAIN_NAMESPACE:
                    redirect = page.find("{*}redirect")
                    redirect_target = None if redirect is None else _normalize_title(redirect.get("title", ""))
                    yield _Page(
                        page.findtext("{*}title", ""), redirect_target, page.findtext("{*}revision/{*}text", "")
                    )
                # lxml retains every parsed element unless it is removed.
                page.clear()
                while page.getprevious() is not None:
                    del page.getparent()[0]
        except etree.XMLSyntaxError as error:
            raise KarnaError(f"{path}: the dump is truncated or corrupt ({error}). Download it again.") from error


def _read_link_table(path: Path) -> dict[str, list[str]]:
    """Return the link targets of every article that occurs in a table, by title."""
    targets_by_title: dict[str, list[str]] = defaultdict(list)
    content_without_comments = re.sub(rb"(?m)^#.*", b"", read_bytes(path))
    is_target_first = False
    for row_index, (row_number, cells) in enumerate(read_delimited(content_without_comments, path, lambda _: False)):
        titles = [_normalize_title(unquote(cell)) for cell in cells if cell]
        if len(titles) != 2:
            raise KarnaError(
                f"{path}, row {row_number}: expected 2 titles, got {len(titles)}. "
                "Give each link as two columns: the source and the target."
            )
        if row_index == 0 and {title.casefold() for title in titles} == {"source", "target"}:  # a header
            is_target_first = titles[0].casefold() == "target"
            continue
        source_title, target_title = reversed(titles) if is_target_first else titles
        targets_by_title[source_title].append(target_title)
        targets_by_title.setdefault(target_title, [])
    return targets_by_title
