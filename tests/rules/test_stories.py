"""Reading tables of stories."""

import pytest

from karna import KarnaError
from karna.rules.stories import MAX_STORY_LENGTH, read_stories


def test_story_reader_orders_sentences_by_column_number(tmp_path):
    (path := tmp_path / "stories.csv").write_text("id;Sentence 2;Sentence 1\n1;Then, b.;A.\n")
    assert read_stories(path) == [("A.", "Then, b.")]


@pytest.mark.parametrize("table", ["sentence1,sentence2\nA.,B.", "id,sentence1,sentence2\n1,A.,B."])
@pytest.mark.parametrize("fence", ["```", "~~~~"])
def test_story_reader_skips_markdown_fences(tmp_path, table, fence):
    (path := tmp_path / "stories.csv").write_text(f"{fence}csv\n{table}\n{fence}\n")
    assert read_stories(path) == [("A.", "B.")]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("relation,start,end\nIsA,dog,pet\n", "Name the sentences sentence1, sentence2"),
        ("sentence1,sentence2,Sentence 2\nA.,B.,C.\n", "two columns are named sentence2"),
        ("sentence1,sentence2\nA.,Then, b.\n", "row 2"),
        (f"sentence1,sentence2\nA.,{'b' * MAX_STORY_LENGTH}\n", "row 2: the story has 20,002 characters"),
        ("sentence1,sentence2\nA.,\n", "no story has two or more sentences"),
    ],
    ids=["other columns", "repeated column", "unquoted delimiter", "long story", "one sentence"],
)
def test_story_reader_rejects_invalid_table(tmp_path, content, expected_message):
    (path := tmp_path / "stories.csv").write_text(content)
    with pytest.raises(KarnaError, match=expected_message):
        read_stories(path)
