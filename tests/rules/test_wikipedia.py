"""Reading links from dumps and tables."""

import bz2
from xml.sax.saxutils import escape

import pytest

from karna import KarnaError
from karna.rules.wikipedia import read_incoming_links


def format_page(title, text="", namespace=0, redirect_target=None):
    redirect = f'<redirect title="{redirect_target}"/>' if redirect_target else ""
    return f"<page><title>{title}</title><ns>{namespace}</ns>{redirect}<revision><text>{text}</text></revision></page>"


def read_links_as_lists(path, words):
    links = read_incoming_links(path, words)
    return {word: list(article_ids) for word, article_ids in links.article_ids.items()}, links.article_count


@pytest.fixture
def dump_path(tmp_path):
    pages = [
        format_page("Farm", "[[hound|dogs]] [[Canis_familiaris#Diet]]"),
        format_page("Talk:Farm", "[[Cat]]", namespace=1),
        format_page("Home", "[[dog]] [[cat]]"),
        format_page("Hound", redirect_target="Canis familiaris"),
        format_page("Dog", redirect_target="Canis familiaris"),
    ]
    path = tmp_path / "pages-articles.xml.bz2"
    path.write_bytes(bz2.compress(f'<mediawiki xmlns="urn:x">{"".join(pages)}</mediawiki>'.encode()))
    return path


def test_dump_reader_follows_redirects(dump_path):
    assert read_links_as_lists(dump_path, {"dog", "cat", "farm"}) == ({"dog": [1, 2], "cat": [2]}, 2)


@pytest.mark.parametrize(
    ("wikitext", "expected_words"),
    [
        ("[[:cat]] [[ : café _ |x]]", {"cat", "café"}),
        ("[[caf&eacute;]] [[&#99;at#Diet]]", {"cat", "café"}),
        ("[[caf%C3%A9]] [[cat&lrm;]]", {"cat", "café"}),
        ("<!-- [[café]] --> [[c<!-- x -->at]] <!-- [[café]]", {"cat"}),
        ("<NoWiki>[[café]] <!--</nowiki> [[cat]] -->", {"cat"}),
        ("<nowiki /> [[cat]] <nowiki>x</nowiki> [<nowiki/>[café]] [[ca<nowiki>x</nowiki>fé]]", {"cat"}),
        ('<pre class="x">[[café]]</pre> <math>[[café]]</math> <nowiki> [[cat]]', {"cat"}),
        ("[[File:x.png|A [[cat|pet]]]] {{Box|[[café|a\n[b] c]]}}", {"cat", "café"}),
        ("[[cat [[café|unclosed [[cat\n]] [[Category:Cat]] [[#cat]] [[cat|]]", set()),
    ],
)
def test_dump_reader_parses_links_as_mediawiki_does(tmp_path, wikitext, expected_words):
    pages = format_page("Farm", "[[Dog]]") + format_page("Home", escape(wikitext))
    (path := tmp_path / "dump.xml").write_text(f"<mediawiki>{pages}</mediawiki>", "utf-8")
    assert read_incoming_links(path, {"dog", "cat", "café"}).article_ids.keys() - {"dog"} == expected_words


def test_dump_reader_rejects_truncated_file(dump_path):
    dump_path.write_bytes(dump_path.read_bytes()[:-20])
    with pytest.raises(KarnaError, match="Download"):
        read_incoming_links(dump_path, {"dog"})


def test_table_reader_skips_comments_and_decodes_titles(tmp_path):
    (path := tmp_path / "links.tsv").write_text("# source, then target\n\nParis\tCaf%C3%A9\nNew_York\tcafé\n", "utf-8")
    assert read_links_as_lists(path, {"café"}) == ({"café": [1, 3]}, 3)


@pytest.mark.parametrize("content", ["Farm,Dog\n", "source,target\nFarm,Dog\n", "Target,Source\nDog,Farm\n"])
def test_table_reader_uses_optional_header(tmp_path, content):
    (path := tmp_path / "links.csv").write_text(content)
    assert read_links_as_lists(path, {"dog", "farm", "target"}) == ({"dog": [1]}, 2)


def test_table_reader_rejects_row_that_is_no_link(tmp_path):
    (path := tmp_path / "links.tsv").write_text("Farm\tDog\nHome\tDog\tCat\n")
    with pytest.raises(KarnaError, match="row 2: expected 2 titles, got 3"):
        read_incoming_links(path, {"dog"})


@pytest.mark.parametrize("file_name", ["enwiki-pages-articles-sample.xml.bz2", "wikispeedia-links.tsv.gz"])
def test_reader_opens_real_file(real_data_directory, file_name):
    links = read_incoming_links(real_data_directory / "wikipedia" / file_name, {"europe", "zxqv"})
    assert list(links.article_ids) == ["europe"]
    assert 1 < len(links.article_ids["europe"]) < links.article_count
