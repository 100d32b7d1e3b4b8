"""Create matplotlib figures. matplotlib is optional, so it is imported on first use."""

from typing import TYPE_CHECKING, Any

from karna.errors import KarnaError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def create_figure(width: float, height: float, **options: Any) -> "Figure":
    """Return an empty figure of the given size in inches, which a notebook shows only as the value of a cell."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise KarnaError("Plotting needs matplotlib. Run: pip install matplotlib") from error
    figure = pyplot.figure(figsize=(width, height), **options)
    pyplot.close(figure)
    return figure
