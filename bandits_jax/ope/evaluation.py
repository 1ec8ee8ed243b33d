"""`evaluate`: estimates, intervals and a verdict for each target."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bandits_jax.core import Log
from bandits_jax.core.checks import check_integer, check_real, unknown
from bandits_jax.ope.diagnostics import LEAST_CLICKS, diagnose, effective_clicks, unit_rewards
from bandits_jax.ope.estimators import ESTIMATORS, threshold
from bandits_jax.ope.files import read_log
from bandits_jax.ope.intervals import Bootstrap, confidence_sequence
from bandits_jax.ope.targets import column, default_targets, resolve
from bandits_jax.ope.terms import Terms, compute_terms

__all__ = ["Report", "evaluate"]

_SEQUENCE = "confidence-sequence"
_MOST_GROUPS = 1_000
_MOST_TARGETS = 1_000
_BOUNDS = ("value", "low", "high")


@dataclasses.dataclass(frozen=True, eq=False)
class Report:
    """What `evaluate` found. With `by`, each table has a `group`, which is None for the whole log.

    Attributes:
        estimates: A row per `target` and `estimator`: `value`, `low` to `high`, whether that
            interval is `reliable`, any tuned `threshold`, and the relative `lift` over the logger
            with `lift_low` and `lift_high`. A target that is not identified has no values.
        differences: Each target minus a `baseline`, the logger or the first target, paired by row.
        diagnostics: A row per target, ending in `reliable`, the `verdict` and its `reason`.
        method: How the intervals were made, in words.
    """

    estimates: pd.DataFrame
    differences: pd.DataFrame
    diagnostics: pd.DataFrame
    method: str

    def __repr__(self) -> str:
        shown = self.estimates.filter(["group", "target", "estimator", *_BOUNDS, "reliable"])
        verdicts = (f"{d.target}: {d.verdict}; {d.reason}" for d in self.overall().itertuples())
        return "\n".join([shown.to_string(index=False), *verdicts])

    def overall(self) -> pd.DataFrame:
        """The diagnostics of the whole log."""
        table = self.diagnostics
        return table[table.group.isna()].drop(columns="group") if "group" in table else table


class _Options(NamedTuple):
    level: float
    resamples: int
    seed: int
    clip: float | None
    adaptive: bool
    estimators: dict[str, list[str]]
    fitted: set[str]


def evaluate(
    log: Any,
    targets: Any = None,
    reward_model: Any = None,
    *,
    estimators: Iterable[str] | None = None,
    clip: float | None = None,
    by: str | None = None,
    resample: str | None = None,
    resamples: int = 2_000,
    level: float = 0.95,
    seed: int = 0,
    chunk: int | None = None,
) -> Report:
    """Estimate the mean reward that other policies would have earned on a log.

    Args:
        log: A `Log`, or what `read_log` takes.
        targets: One target, or several by name. By default, the log's `target_propensity` and
            `target_action` columns. A target is its probabilities of the logged actions (`[n]`,
            or a column's name); its probabilities of every arm, `[n, K]`; `Chosen` actions; a
            callable, such as a policy, from a part of the log to `[rows, K]`; or an agent, which
            is replayed.
        reward_model: Expected rewards from other data, as `[n, K]` or a callable like a target's;
            False for none. By default the columns `q_logged` and `q_target`, or else, if the log
            has features, a cross-fitted MLP.
        estimators: Any of ips, clipped-ips, snips, dm, dr, sndr, switch-dr, shrinkage-dr and
            confidence-sequence. By default all that apply, but for clipped-ips; the confidence
            sequence applies to adaptive logs.
        clip: The greatest weight of clipped-ips, which this adds. No other estimator is clipped.
        by: A column, for each of whose values everything is repeated.
        resample: "row" or "user". By default "user", if the log has users.
        resamples: The number of bootstrap resamples.
        level: The intervals' confidence.
        seed: For the resamples, the folds and replay.
        chunk: How many rows a callable gets at a time.

    Example:
        >>> log = Log(reward=[1, 0], propensity=[0.5, 0.25], action=[0, 1])
        >>> report = evaluate(log, [[0.8, 0.2]] * 2, [[0.6, 0.2]] * 2)
        >>> report.estimates.set_index("estimator").value[["ips", "dm", "dr"]].round(2).tolist()
        [0.8, 0.52, 0.76]
    """
    log = log if isinstance(log, Log) else read_log(log)
    level = check_real("level", level, above=0, at_most=0.999999)
    resamples = check_integer("resamples", resamples, at_least=100, at_most=10**7)
    seed = check_integer("seed", seed, at_least=0, at_most=2**32 - 1)
    clip = None if clip is None else check_real("clip", clip, above=0)
    chunk = None if chunk is None else check_integer("chunk", chunk, at_least=1)
    wanted = _wanted(estimators, clip)
    users, groups = _users(log, resample), _groups(log, by)

    targets = default_targets(log) if targets is None else targets
    targets = targets if isinstance(targets, Mapping) else {"target": targets}
    check_integer("the number of targets", len(targets), at_least=1, at_most=_MOST_TARGETS)
    resolved = {str(name): resolve(log, str(name), each, seed) for name, each in targets.items()}
    if wanted and not any(name in ESTIMATORS and ESTIMATORS[name].modelled for name in wanted):
        reward_model = False
    terms = compute_terms(log, resolved, reward_model, seed, chunk)
    names = {
        name: ["replay"] if resolved[name].replayed else _applicable(name, t, wanted, clip, log)
        for name, t in terms.items()
    }
    fitted = {
        str(n) for n, t in targets.items() if hasattr(t, "learnt_from") and t.learnt_from(log)
    }
    options = _Options(level, resamples, seed, clip, log.adaptive, names, fitted)

    tables: tuple[list[dict[str, Any]], ...] = [], [], []
    for group, rows in groups:
        part = {name: each.take(rows) for name, each in terms.items()}
        size = len(log.reward[rows])
        units = np.arange(size) if users is None else pd.factorize(users[rows], sort=True)[0]
        with np.errstate(divide="ignore", invalid="ignore"):
            for table, row in _rows(part, Bootstrap(units, resamples, seed), options):
                tables[table].append(row if by is None else {"group": group} | row)
    method = (
        f"{level * 100:g}% intervals from {resamples:,} bootstrap resamples of"
        f" {'rows' if users is None else 'users'}"
    ) + "; the propensities are Monte Carlo estimates" * log.estimated
    estimates, differences, diagnostics = map(pd.DataFrame, tables)
    return Report(estimates, differences, diagnostics, method)


def _rows(
    targets: dict[str, Terms], bootstrap: Bootstrap, options: _Options
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows of the estimates (0), the differences (1) and the diagnostics (2)."""

    def bounds(values: np.ndarray, names: Iterable[str] = _BOUNDS) -> dict[str, float]:
        return dict(zip(names, bootstrap.interval(values, options.level), strict=True))

    reward = next(iter(targets.values())).reward
    logger = bootstrap.totals(reward) / bootstrap.totals(np.ones(len(reward)))
    # For each estimator, the baselines' names, weights, values and reliability.
    baselines: dict[str, list[tuple[str, Any, np.ndarray, bool]]] = {}
    for target, terms in targets.items():
        replayed = options.estimators[target] == ["replay"]
        # Replay's matches stay a martingale under an adaptive logger.
        adaptive = options.adaptive and not replayed
        found = diagnose(terms, bootstrap.by_unit, adaptive, target in options.fitted)
        yield 2, {"target": target, "logger_value": float(logger[0])} | found
        identified = 1.0 if found["verdict"] != "not identified" else math.nan

        for name in options.estimators[target]:
            row = {"target": target, "estimator": name}
            if name == _SEQUENCE:
                low, high = confidence_sequence(terms.weight, terms.reward, options.level)
                value = np.clip((terms.weight * reward).mean(), low, high) * identified
                trusted = found["reliable"] and low <= high
                yield 0, row | {"value": value, "low": low, "high": high, "reliable": trusted}
                continue
            estimator = ESTIMATORS[name]
            limit = (name == "clipped-ips" and options.clip) or threshold(estimator, terms)
            values = estimator.value(terms, bootstrap.totals, limit) * identified
            trusted = found["reliable"] and not (estimator.biased or adaptive)
            lift = bounds((values - logger) / np.abs(logger), ("lift", "lift_low", "lift_high"))
            yield 0, row | bounds(values) | {"reliable": trusted, "threshold": limit} | lift

            others = baselines.setdefault(name, [("logger", 1.0, logger, True)])
            for baseline, weight, other, sound in others:
                # Targets that seldom disagree are compared on those few rows.
                clicks = effective_clicks(np.abs(terms.weight - weight), reward, bootstrap.by_unit)
                paired = {"reliable": trusted and sound and clicks >= LEAST_CLICKS}
                yield 1, row | {"baseline": baseline} | bounds(values - other) | paired
            if len(others) == 1 and len(targets) > 1:
                others.append((target, terms.weight, values, trusted))


def _wanted(estimators: Iterable[str] | None, clip: float | None) -> list[str]:
    known = [name for name in [*ESTIMATORS, _SEQUENCE] if name != "replay"]
    names = [estimators] if isinstance(estimators, str) else list(estimators or [])
    for name in names:
        if name not in known:
            raise unknown("estimator", name, known)
    return list(dict.fromkeys(names + ["clipped-ips"] * bool(names and clip)))


def _applicable(
    target: str, terms: Terms, wanted: list[str], clip: float | None, log: Log
) -> list[str]:
    lacking = {_SEQUENCE: "rewards in [0, 1]"} if not unit_rewards(terms) else {}
    if terms.q_logged is None:
        need = "a reward model: features to fit one, or the columns q_logged and q_target"
        lacking |= {name: need for name, estimator in ESTIMATORS.items() if estimator.modelled}
    for name in wanted:
        if name in lacking:
            raise ValueError(f"for the target {target!r}, {name} needs {lacking[name]}")
    unasked = {"replay": True, "clipped-ips": not clip, _SEQUENCE: not log.adaptive}
    return wanted or [n for n in [*ESTIMATORS, _SEQUENCE] if not (n in lacking or unasked.get(n))]


def _users(log: Log, resample: str | None) -> np.ndarray | None:
    if resample not in (None, "row", "user"):
        raise unknown("unit to resample", str(resample), ["row", "user"])
    if resample == "user" and log.user is None:
        raise ValueError(f"{log.name} has no user column to resample by")
    return None if resample == "row" else log.user


def _groups(log: Log, by: str | None) -> list[tuple[Any, Any]]:
    """Each group's name and rows, after the whole log's."""
    if by is None:
        return [(None, slice(None))]
    table, heading = column(log, by)
    text = pd.Series(table.text(heading))
    if (count := text.nunique()) > _MOST_GROUPS:
        raise ValueError(f"{by} has {count:,} values; the limit for groups is {_MOST_GROUPS:,}")
    groups = text.groupby(text).indices
    names = pd.Series(sorted(groups))  # numbers go first, in their own order
    names = names.sort_values(key=lambda x: pd.to_numeric(x, errors="coerce"), kind="stable")
    return [(None, slice(None)), *((name, groups[name]) for name in names)]
