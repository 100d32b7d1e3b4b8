import re

import pandas as pd
import pytest

from karna.ablation import plot, to_latex, to_markdown
from tests.helpers import ROOT_DIRECTORY


def create_table(variant_name, question_type="text"):
    index = pd.MultiIndex.from_product([["base", variant_name], ["dev"]], names=["variant", "eval_data"])
    columns = {"seeds": 3, "accuracy": [0.7, 0.75], "std": 0.01, f"accuracy_{question_type}": 0.5}
    differences = {"difference": [None, 0.05], "ci95_low": [None, -0.01], "ci95_high": [None, 0.11]}
    return pd.DataFrame(columns | differences, index)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("[CLS] only", "{[}CLS] only"),
        ("*best", "{*}best"),
        ("n<5>2", r"n\textless{}5\textgreater{}2"),
        ("a|$b_", r"a\textbar{}\$b\_"),
        ("50% & #1 {x}", r"50\% \& \#1 \{x\}"),
        ("\\input~^", r"\textbackslash{}input\textasciitilde{}\textasciicircum{}"),
        ("--flag\n\nnext", "-{}-flag next"),
    ],
)
def test_to_latex_keeps_names_as_text(name, expected):
    lines = to_latex(create_table(name, question_type=name)).splitlines()
    assert lines[2].endswith(rf"& 95\% interval & {expected} \\")
    assert lines[5] == rf"{expected} & dev & 3 & 75.0 $\pm$ 1.0 & +5.0 & -1.0 to +11.0 & 50.0 \\"


def test_to_markdown_keeps_names_as_text():
    last_line = to_markdown(create_table("a|$b_ &lt;")).splitlines()[-1]
    assert last_line == r"| a\|\$b\_ \&lt; | dev | 3 | 75.0 ± 1.0 | +5.0 | -1.0 to +11.0 | 50.0 |"


def test_plot_keeps_names_as_text():
    figure = plot(create_table("$a_$"))
    figure.draw_without_rendering()
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == ["base", "$a_$"]


def test_published_accuracies_appear_in_the_docs():
    text = (ROOT_DIRECTORY / "docs" / "results.md").read_text(encoding="utf-8")
    paths_and_sections = re.findall(r"# published: (\S+)(.*?)(?=\n##|\Z)", text, re.DOTALL)
    assert paths_and_sections
    for path, section in paths_and_sections:
        lines = section.splitlines()
        for row in pd.read_csv(ROOT_DIRECTORY / path).itertuples():
            assert any(f"| {row.variant} |" in line and f"| {100 * row.accuracy:.1f} " in line for line in lines), row


def test_plot_marks_the_baseline_and_names_each_marker():
    figure = plot(create_table("variant"))
    points = {line.get_label(): line.get_xydata().tolist() for line in figure.axes[0].lines[1:]}
    assert points == {"baseline": [[0, 0]], "interval includes 0": [[5, 1]]}
    assert [text.get_text() for text in figure.legends[0].texts] == list(points)
