"""Every agent's regret in four worlds: python experiments/leaderboard.py [DATA]."""

import sys

from sklearn.datasets import load_digits

import bandits_jax as bj

ROUNDS, TRIALS = 5_000, 10

if __name__ == "__main__":
    data = sys.argv[1] if sys.argv[1:] else "ml-1m"
    taste = bj.envs.movielens(data, click_model="fm", user_features="taste", redraw=True)
    images, digits = load_digits(return_X_y=True)
    # Averaging 2 × 2 pixels keeps the models that are shared by all arms small.
    small = images.reshape(-1, 4, 2, 4, 2).mean((2, 4)).reshape(-1, 16)
    worlds = [
        bj.envs.movielens(redraw=True),
        taste,
        bj.envs.Drift(taste, 1_000),
        bj.envs.labelled(small, digits),
    ]
    print("| Agent | Study | `fm` | Drifting | Digits |\n" + "|---" * 5 + "|")
    for name, kind in bj.agents.by_name().items():
        if kind.slates or kind.clairvoyant:
            continue
        summary = bj.simulate(worlds, kind(), ROUNDS, TRIALS, seed=3).summary()
        cells = (
            f"{r.regret_mean:,.0f} ± {r.regret_high - r.regret_mean:,.0f}"
            for r in summary.itertuples()
        )
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
