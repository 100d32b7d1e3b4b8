"""A study's table as a figure, as Markdown and as LaTeX, in percentage points."""

import re
from typing import TYPE_CHECKING

import pandas as pd

from karna.utils.figures import create_figure
from karna.utils.markdown import format_markdown_table

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_POINT_STYLES = {
    "baseline": {"color": "black", "marker": "D"},
    "better": {"color": "C0", "marker": "o"},
    "worse": {"color": "C3", "marker": "o"},
    "interval includes 0": {"color": "gray", "marker": "o"},
    "one seed": {"color": "gray", "marker": "o", "markerfacecolor": "white"},
}
_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # At the start of a row, these would become an argument of the preceding `\\` or rule.
        **{character: f"{{{character}}}" for character in "[*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
    }
)
_LATEX_LIGATURE = re.compile(r"([-',])(?=\1)")


def plot(table: pd.DataFrame) -> "Figure":
    """Draw a forest plot: each variant's difference from the baseline, its interval and its accuracy.

    Args:
        table: A study's table.

    Returns:
        A matplotlib figure, with a subplot for each evaluation set.
    """
    variant_names = list(table.index.unique("variant"))
    tables_by_set = table.groupby("eval_data", sort=False)
    width = max(7.5, 1 + 0.08 * max(map(len, variant_names)) + 3.8 * len(tables_by_set))
    figure = create_figure(width, 1.5 + 0.32 * len(variant_names), layout="constrained")
    (subplots,) = figure.subplots(ncols=len(tables_by_set), sharex=True, sharey=True, squeeze=False)
    handles: dict[str, Artist] = {}
    for axes, (evaluation_name, set_table) in zip(subplots, tables_by_set):
        _plot_differences(axes, set_table.droplevel("eval_data"), variant_names)
        axes.set_title(evaluation_name, parse_math=False)
        handles |= {handle.get_label(): handle for handle in axes.get_legend_handles_labels()[0]}
    labels = [label for label in _POINT_STYLES if label in handles]
    figure.legend([handles[label] for label in labels], labels, loc="outside lower center", ncols=5, frameon=False)
    return figure


def to_markdown(table: pd.DataFrame) -> str:
    """Format a study's table as Markdown.

    Args:
        table: A study's table.

    Returns:
        A pipe table, with all names escaped.
    """
    return format_markdown_table(_format_cells(table))


def to_latex(table: pd.DataFrame) -> str:
    """Format a study's table as LaTeX.

    Args:
        table: A study's table.

    Returns:
        A `tabular` environment for the booktabs package, with all names escaped.
    """
    cell_rows = _format_cells(table)
    header, *rows = (" & ".join(map(_escape_latex, cells)) + r" \\" for cells in cell_rows)
    opening = rf"\begin{{tabular}}{{{'l' * len(cell_rows[0])}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])


def _plot_differences(axes: "Axes", table: pd.DataFrame, variant_names: list[str]) -> None:
    points = 100 * table[["accuracy", "difference", "ci95_low", "ci95_high"]]
    points["y"] = [variant_names.index(name) for name in points.index]
    has_no_difference = points["difference"].isna()
    verdicts = pd.Series("interval includes 0", points.index).case_when(
        [
            # No row has a difference while the baseline's runs are unfinished.
            (has_no_difference, "baseline" if has_no_difference.sum() == 1 else None),
            (table["seeds"] == 1, "one seed"),
            (points["ci95_low"] > 0, "better"),
            (points["ci95_high"] < 0, "worse"),
        ]
    )
    axes.axvline(0, color="black", linewidth=0.8, linestyle="--")
    for verdict, group in points.groupby(verdicts):
        style = _POINT_STYLES[verdict]
        axes.hlines(group["y"], group["ci95_low"], group["ci95_high"], style["color"])
        axes.plot(group["difference"].fillna(0), group["y"], linestyle="none", label=verdict, **style)
    axes.text(1.03, 1.02, "accuracy", transform=axes.transAxes, fontsize="small")
    for y, accuracy in zip(points["y"], points["accuracy"]):
        axes.text(1.03, y, f"{accuracy:.1f}%", transform=axes.get_yaxis_transform(), va="center")
    axes.set_yticks(range(len(variant_names)), variant_names, parse_math=False)
    axes.set(xlabel="points from the baseline, 95% interval", ylim=(len(variant_names) - 0.5, -0.5), axisbelow=True)
    axes.locator_params("x", nbins=6)
    axes.grid(axis="y", color="0.92")


def _format_cells(table: pd.DataFrame) -> list[list[str]]:
    """Return the header and the rows as single-line text."""

    def format_points(column: str, template: str = "{:.1f}") -> pd.Series:
        return (100 * table[column]).map(lambda value: "" if pd.isna(value) else template.format(value))

    columns = [
        ("Variant", table.index.get_level_values("variant")),
        ("Data", table.index.get_level_values("eval_data")),
        ("Seeds", table["seeds"]),
        ("Accuracy", format_points("accuracy") + format_points("std", " ± {:.1f}")),
        ("Difference", format_points("difference", "{:+.1f}")),
        ("95% interval", format_points("ci95_low", "{:+.1f} to ") + format_points("ci95_high", "{:+.1f}")),
    ]
    columns += [
        (name.removeprefix("accuracy_"), format_points(name)) for name in table if name.startswith("accuracy_")
    ]
    if "reported" in table:
        columns.append(("Reported", format_points("reported")))
    cell_rows = zip(*([heading, *values] for heading, values in columns))
    return [[" ".join(str(cell).split()) for cell in cells] for cells in cell_rows]


def _escape_latex(text: str) -> str:
    return _LATEX_LIGATURE.sub(r"\1{}", text.translate(_LATEX_ESCAPES))
