"""Whether a log can speak for a target, and if not, why not."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from bandits_jax.ope.terms import Terms

__all__ = ["LEAST_CLICKS", "diagnose", "effective_clicks", "unit_rewards"]

LEAST_CLICKS = 15
_LEAST_ESS = 100
_LEAST_UNITS = 50
_MOST_UNSUPPORTED = 0.01
_MOST_STANDARD_ERRORS = 4
_WEIGHT_ROUNDING = 0.005

ByUnit = Callable[[np.ndarray], np.ndarray]


def diagnose(terms: Terms, by_unit: ByUnit, adaptive: bool, fitted: bool) -> dict[str, Any]:
    """The diagnostics of one target, which may have been `fitted` to this log, and its verdict."""
    weight, rows = terms.weight, len(terms.weight)
    heaviest = np.partition(weight, tail := rows - math.ceil(rows / 100))[tail:]
    figures = {
        "rows": rows,
        "ess": _effective(weight),
        "effective_clicks": effective_clicks(weight, terms.reward, by_unit),
        "mean_weight": float(weight.mean()),
        "max_weight": float(weight.max()),
        "tail_share": float(heaviest.sum() / weight.sum()) if weight.any() else 0.0,
        "overlap": float(np.minimum(weight, 1).mean()),
        "unsupported": float(terms.unsupported.mean().clip(0, 1)),
    }
    verdict, reason = _judge(terms, by_unit, adaptive, figures)
    if fitted and verdict == "reliable":
        verdict = "unreliable"
        reason = "the policy learnt from this log, which flatters it; use rows that it never saw"
    return figures | {"reliable": verdict == "reliable", "verdict": verdict, "reason": reason}


def effective_clicks(weight: np.ndarray, reward: np.ndarray, by_unit: ByUnit) -> float:
    """How many equally weighted clicks the log is worth; in general, rewards off the median."""
    return _effective(by_unit(weight * np.abs(reward - np.median(reward))))


def unit_rewards(terms: Terms) -> bool:
    """Whether all rewards lie in [0, 1]."""
    return bool(0 <= terms.reward.min() <= terms.reward.max() <= 1)


def _effective(values: np.ndarray) -> float:
    """Kish's effective sample size."""
    return float(values.sum() ** 2 / (values * values).sum()) if values.any() else 0.0


def _judge(
    terms: Terms, by_unit: ByUnit, adaptive: bool, figures: dict[str, Any]
) -> tuple[str, str]:
    ess, clicks, mean = (figures[name] for name in ("ess", "effective_clicks", "mean_weight"))
    if figures["unsupported"] > _MOST_UNSUPPORTED:
        return "not identified", (
            f"the target puts {figures['unsupported']:.0%} of its probability on actions that the"
            " logger never plays there, so no estimator can tell its value"
        )
    if not ess:
        return "not identified", "the target never plays a logged action"

    error = math.sqrt((by_unit(terms.weight - mean) ** 2).sum()) / len(terms.weight)
    units = _effective(by_unit(terms.weight))
    if ess < _LEAST_ESS:
        problem = (
            f"the log is worth {ess:,.0f} equally weighted rows, and intervals need {_LEAST_ESS};"
            " log more, or with a logger closer to the target"
        )
    elif abs(mean - 1) > max(_MOST_STANDARD_ERRORS * error, _WEIGHT_ROUNDING):
        problem = f"the mean weight is {mean:.3g} and should be 1, so the probabilities are wrong"
        problem += ", or the target plays actions that the logger seldom or never does" * (mean < 1)
    elif adaptive and not unit_rewards(terms):
        problem = "the logger was adaptive, and the confidence sequence needs rewards in [0, 1]"
    elif adaptive:
        return "reliable", "the logger was adaptive, so trust the confidence sequence alone"
    elif units < _LEAST_UNITS:
        problem = f"the log is worth {units:,.0f} users, and intervals need {_LEAST_UNITS}"
    elif clicks < LEAST_CLICKS:
        problem = (
            f"the estimate rests on {clicks:,.1f} effective clicks (rewards other than the usual"
            f" one), and intervals need {LEAST_CLICKS}"
        )
    else:
        return "reliable", (
            f"the log is worth {ess:,.0f} rows and {clicks:,.0f} clicks, and the mean weight"
            " agrees with 1"
        )
    return "unreliable", problem
