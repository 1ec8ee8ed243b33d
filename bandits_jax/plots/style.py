"""What the figures have in common."""

import sys
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

__all__ = ["MOST_CURVES", "PLAIN", "axes", "band", "label_of", "legend", "text"]

MOST_CURVES = 10  # as many as there are distinct colours
PLAIN = StrMethodFormatter("{x:,.10g}")


def axes(ax: Axes | None, height: float = 4.4, fitted: bool = True) -> Axes:
    """`ax`, or a new figure's, without the top and right lines. Fitting the margins takes time."""
    if ax is None:
        make: Any = Figure
        if {"ipykernel", "matplotlib.pyplot"} & sys.modules.keys():  # these show pyplot's figures
            from matplotlib.pyplot import figure as make
        figure = make(figsize=(7, height), dpi=130, layout="constrained" if fitted else None)
        ax = figure.add_subplot() if fitted else figure.add_axes((0.11, 0.12, 0.85, 0.8))
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(alpha=0.25)
    return ax


def band(ax: Axes, x: Any, mean: Any, low: Any, high: Any, **style: Any) -> Any:
    """Draw a line with its interval shaded, and return the line."""
    (line,) = ax.plot(x, mean, **style)
    ax.fill_between(x, low, high, color=line.get_color(), alpha=0.18, linewidth=0)
    return line


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **place: Any) -> None:
    with mpl.rc_context({"text.parse_math": False}):  # names may hold dollar signs
        ax.legend(list(handles), list(labels), frameon=False, **place)


def text(name: str) -> str:
    """A user's name as a title or an axis label, where dollar signs would start a formula."""
    return name.replace("$", r"\$")


def label_of(metric: str) -> str:
    return {"regret": "Cumulative regret", "reward": "Mean reward"}.get(metric, text(metric))
