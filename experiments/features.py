"""Time every feature through Python and the command: python experiments/features.py [FEATURE]...

Each has a small, a usual and a ten times usual input, all made up from a seed, and a baseline that
does the same job in the plain way. A slow baseline is timed on a part of the job, and scaled.
"""

import functools
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPRegressor
from speed import seconds

import bandits_jax as bj
from bandits_jax.bench.workloads import WORKLOADS

ARMS, FEATURES = 10, 8
OWN_AGENT = (Path(__file__).parents[1] / "docs/agents.md").read_text().split("```")[1][6:]
PYTHON = """
import time
began = time.perf_counter()
import os, tempfile, numpy as np, bandits_jax as bj
from bandits_jax import agents, envs
for _ in range(3):
    os.environ["BANDITS_JAX_CACHE"] = fresh = tempfile.mkdtemp(dir=".")
    {}
    print(seconds := time.perf_counter() - began)
    began = time.perf_counter()
    if seconds > 5 and _:
        break
"""


@functools.cache
def textbook_rate(name: str) -> float:
    """Decisions, or training rows, per second at the textbook loop's best batch size."""
    workload = WORKLOADS[name][0](1 if name == "training" else 10, 10_000, None)
    return workload.baseline_size / seconds(workload.baseline, 6)


def textbook(name: str, work: float) -> Callable[[int], float]:
    return lambda size: work * size / textbook_rate(name)


def write_log(rows: int) -> None:
    rng = np.random.default_rng(rows)
    x, action = rng.normal(size=(rows, FEATURES)).round(3), rng.integers(ARMS, size=rows)
    q = 1 / (1 + np.exp(1 - x @ rng.normal(0, 0.4, (FEATURES, ARMS))))
    played, best = q[np.arange(rows), action].round(4), q.argmax(1)
    log = pd.DataFrame({"reward": 1 * (rng.random(rows) < played), "propensity": 1 / ARMS})
    full = log.assign(action=action, target_action=best).join(pd.DataFrame(x).add_prefix("x"))
    full.to_csv("features.csv", index=False)
    log = log.assign(target_propensity=1 * (action == best), q_logged=played)
    log.assign(q_target=q.max(1).round(4)).to_csv("plain.csv", index=False)


def write_ratings(rows: int) -> None:
    data = bj.datasets.synthetic_ratings(rows // 100)
    data.ratings.join(data.users, on="user").to_csv("ratings.csv", index=False)


def bootstrap(rows: int) -> float:
    """pandas, and four estimators on 2,000 resamples of the rows in NumPy."""
    read = seconds(lambda: pd.read_csv("plain.csv"))
    reward, propensity, target, q, direct = pd.read_csv("plain.csv").to_numpy().T
    w, rng = target / propensity, np.random.default_rng(0)
    terms = np.column_stack([w * reward, w, direct, direct + w * (reward - q)])
    return read + 100 * seconds(lambda: [rng.choice(terms, rows).mean(0) for _ in range(20)])


def cross_fit(rows: int) -> float:
    """That, after scikit-learn's MLP has made as many epochs on each of five folds."""
    log = pd.read_csv("features.csv", nrows=20_000)
    x = np.hstack([log.filter(like="x"), np.eye(ARMS)[log.action]])
    model = MLPRegressor(hidden_layer_sizes=32, batch_size=min(512, rows)).partial_fit(
        x, log.reward
    )
    epoch = seconds(lambda: model.partial_fit(x, log.reward)) * rows / len(log)
    return bootstrap(rows) + 5 * 0.7 * np.clip(3_000_000 // rows, 2, 15) * epoch


def replay(rows: int) -> float:
    """LinUCB in a NumPy loop over the rows."""
    log = pd.read_csv("features.csv", nrows=10_000)
    inverse, moment = np.tile(np.eye(FEATURES), (ARMS, 1, 1)), np.zeros((ARMS, FEATURES))

    def play() -> None:
        for x, arm, reward in zip(log.filter(like="x").values, log.action, log.reward, strict=True):
            v = inverse @ x
            if np.argmax((v * moment).sum(1) + np.sqrt(v @ x)) == arm:
                inverse[arm] -= np.outer(v[arm], v[arm]) / (1 + v[arm] @ x)
                moment[arm] += reward * x

    return seconds(lambda: pd.read_csv("features.csv")) + seconds(play) * rows / len(log)


def click_model(rows: int) -> float:
    """pandas, then scikit-learn's SVD and its default logistic regression on a row per rating."""

    def fit() -> None:
        table = pd.read_csv("ratings.csv")
        matrix = table.pivot_table("rating", "item", "user", fill_value=0)
        movies = pd.DataFrame(TruncatedSVD(20).fit_transform(matrix), matrix.index)
        users = pd.get_dummies(table[["gender", "occupation"]].assign(age=table.age // 10).map(str))
        x = np.hstack([users, movies.loc[table.item]])[: rows * 4 // 5]
        LogisticRegression(max_iter=10_000).fit(x, table.rating[: len(x)] >= 4)

    return seconds(fit)


def training(rows: int) -> float:
    """The textbook training loop on this log's shapes, for as many steps."""
    from bandits_jax.bench.textbook import policy_epoch

    shapes = (100, 128, FEATURES), (100, 128, ARMS), (100, 128), (100, 128, ARMS)
    arguments = jax.random.split(jax.random.key(0), 1), np.eye(ARMS), [*map(np.ones, shapes)]
    epoch = seconds(lambda: policy_epoch(*arguments), 3) * rows / 12_800
    return 0.8 * bj.offline.Training().passes(rows * 4 // 5) * epoch + cross_fit(rows)


class Feature(NamedTuple):
    """`python` and `command` do the job at the size `{n}`; `baseline` gives its seconds."""

    python: str
    command: str
    baseline: Callable[[int], float]
    sizes: tuple[int, ...] = (200, 10_000, 100_000)
    unit: str = "rounds"
    prepare: Callable[[int], None] = lambda _: None


def simulation(world: str, agent: str, command: str, options: str = "", **more: object) -> Feature:
    python = f"bj.simulate({world}, {agent}, {{n}}{options}).summary()"
    baseline = more.pop("baseline", textbook("study", 10))
    return Feature(python, f"compare --rounds {{n}} {command}", baseline, **more)


STUDY, UCB = "envs.movielens()", "agents.MNLUCB()"
ROWS = {"sizes": (2_000, 50_000, 500_000), "unit": "rows", "prepare": write_log}
TABLE = {
    "The study": simulation(
        STUDY, f"[agents.DETC(), agents.FGTS(), {UCB}]", "", baseline=textbook("study", 30)
    ),
    "Sweep": Feature(
        f"bj.sweep.run({STUDY}, bj.grid(agents.FGTS, beta=np.geomspace(1, 9, {{n}})), out=fresh)",
        "sweep --agent 'fg-ts beta=log:1:9:{n}'",
        textbook("study", 100_000),
        (4, 64, 640),
        "values",
    ),
    "Own agent": simulation(STUDY, "__import__('own').Softmax()", "--agent own.py:Softmax"),
    "Dense features": simulation(
        "envs.logistic(features=32)",
        UCB,
        "--agent mnl-ucb --world 'logistic features=32'",
        baseline=textbook("dense", 10),
    ),
    "Wrappers, delay": simulation(
        "envs.ColdStart(envs.Candidates(envs.Drift(envs.movielens(arms=100))))",
        f"agents.Delayed({UCB}, 50)",
        "--agent 'mnl-ucb delay=50' --arms 100 --world 'drift + candidates + cold-start'",
    ),
    "Slates of 3": simulation(
        f"envs.Slates({STUDY})",
        UCB,
        "--agent mnl-ucb --world slates",
        baseline=textbook("study", 30),
    ),
    "Metrics": simulation(
        STUDY,
        UCB,
        "--agent mnl-ucb --metric ctr,gini,ndcg@3",
        ", metrics=['ctr', 'gini', 'ndcg@3']",
    ),
    "Logging": simulation(STUDY, UCB, "--agent mnl-ucb --log", ", log=True"),
    "Fit a world": Feature(
        "envs.movielens('ratings.csv')",
        "compare --data ratings.csv --agent detc --rounds 200",
        click_model,
        (5_000, 100_000, 1_000_000),
        "ratings",
        write_ratings,
    ),
    "Evaluate": Feature("bj.ope.evaluate('plain.csv')", "evaluate plain.csv", bootstrap, **ROWS),
    "Evaluate, fitting a model": Feature(
        "bj.ope.evaluate('features.csv')", "evaluate features.csv", cross_fit, **ROWS
    ),
    "Replay": Feature(
        "bj.ope.evaluate('features.csv', agents.LinUCB())",
        "evaluate features.csv --target agent:lin-ucb",
        replay,
        **ROWS,
    ),
    "Train": Feature("bj.offline.train('features.csv')", "train features.csv", training, **ROWS),
    "Offline experiment": Feature(
        "bj.offline.run(train_rows={n}, test_rows={n})",
        "offline --set 'train_rows={n} test_rows={n}'",
        textbook("training", 8),
        (2_000, 60_000, 600_000),
        "rows",
    ),
}


def row(name: str, feature: Feature, size: int) -> str:
    def run(*arguments: str) -> str:
        cache = {"BANDITS_JAX_CACHE": f"cache {name} {size}"}
        return subprocess.check_output([sys.executable, *arguments], env=os.environ | cache)

    feature.prepare(size)
    cold, *warm = map(float, run("-c", PYTHON.format(feature.python.format(n=size))).split())
    command = "-m", "bandits_jax", *shlex.split(feature.command.format(n=size)), "--out"
    commands = [seconds(lambda: run(*command, tempfile.mkdtemp(dir="."))) for _ in range(2)]
    baseline = feature.baseline(size)
    times = (f"{time:.2g}" if time < 10 else f"{time:.0f}" for time in (cold, min(warm), *commands))
    cells = name, f"{size:,} {feature.unit}", *times, f"{baseline / min(warm):.1f}"
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Feature | Size | Python, cold | Warm | Command, cold | Warm | Times the baseline |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("own.py").write_text(OWN_AGENT)
        for name in sys.argv[1:] or TABLE:
            for size in TABLE[name].sizes:
                print(row(name, TABLE[name], size), flush=True)
    print(f"The textbook loop made {textbook_rate('study'):,.0f} decisions a second")
