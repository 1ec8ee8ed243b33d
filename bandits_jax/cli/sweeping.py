"""`bandits-jax sweep`."""

import re
from collections.abc import Iterator
from typing import Any

from bandits_jax import plots, sweep
from bandits_jax.cli import playing
from bandits_jax.cli.options import Sweep
from bandits_jax.cli.output import Answer, Folder, records
from bandits_jax.core.checks import unknown
from bandits_jax.plots.sweeps import varied
from bandits_jax.simulation import Result

__all__ = ["run"]

_TABLES, _FIGURES = ("csv", "md", "tex"), ("png", "pdf")
_MOST_SHOWN = 40


def run(options: Sweep) -> Answer:
    formats = [name.strip().lower() for name in options.export.split(",")]
    for name in set(formats) - {*_TABLES, *_FIGURES}:
        raise unknown("format", name, _TABLES + _FIGURES)
    shard = None
    if options.shard is not None:
        if not (match := re.fullmatch(r"(\d+)/(\d+)", options.shard.strip())):
            raise ValueError(f"--shard {options.shard!r} should be I/N, such as 3/8")
        shard = int(match[1]), int(match[2])
    arguments, folder = playing.arguments(options), Folder(options.out)
    where: dict[str, Any] = {"out": options.out, "shard": shard, "scheduler": options.scheduler}
    result = sweep.run(**arguments, rounds=options.rounds, **where)
    if result is None:
        note = f"Shard {options.shard} is in {options.out}. The last to finish writes the tables."
        return Answer({"summary": [], "complete": False}, [note], folder)

    tables = {"summary": result.summary()}
    facts, blocks = playing.about(arguments["env"])
    shown: list[Any] = [*blocks, *playing.heading(result)]
    if options.trials == 1 or len(result.rows) <= _MOST_SHOWN:
        shown.append(playing.table(result, tables["summary"][:_MOST_SHOWN]))
        if len(result.rows) > _MOST_SHOWN:
            shown.append(f"These are the first {_MOST_SHOWN} of {len(result.rows):,} settings.")
    if options.trials > 1 and len(best := result.best()):
        tables["best"], fresh = best, best.trials[0]
        shown.append(
            f"The best of {len(result.rows):,} settings, picked on the first"
            f" {options.trials - fresh:,} trials and measured on the other {fresh:,}"
        )
        shown.append(playing.table(result, best))
    figures = dict(_figures(result)) if set(formats) & set(_FIGURES) else {}
    for suffix in formats:
        for name, item in (tables if suffix in _TABLES else figures).items():
            (folder.table if suffix in _TABLES else folder.figure)(f"{name}.{suffix}", item)

    report = {name: records(table) for name, table in tables.items()} | facts
    more = {"complete": True, "ranked_by": result.ranked_by, "device": result.device}
    return Answer(report | more, shown, folder, result.failures())


def _figures(result: Result) -> Iterator[tuple[str, Any]]:
    """The curves, a figure for each setting that varies, and a heat map where just two do."""
    yield result.ranked_by, plots.regret(result)
    varying = {agent: varied(own) for agent, own in result.summary().groupby("agent", sort=False)}
    for name in dict.fromkeys(name for names in varying.values() for name in names):
        yield f"{result.ranked_by}_by_{name}", plots.setting(result, name)
    for index, (agent, names) in enumerate(varying.items()):
        if len(names) == 2:
            yield (
                f"heatmap_{index}_{'_'.join(names)}",
                plots.heatmap(result, names[0], names[1], agent=agent),
            )
