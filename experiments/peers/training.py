"""Time policy training beside PyTorch: python experiments/peers/training.py [DATA].

It needs `pip install torch`. Both sides maximise the same objective with the same network, and
the time of ours includes encoding the log and shuffling it.
"""

import sys
import time
from collections.abc import Callable

import numpy as np
import torch

import bandits_jax as bj

TRAINING = bj.offline.Settings().training()


def pytorch(log: bj.Log, q: np.ndarray, epochs: int) -> None:
    """The usual loop, with the context multiplied once per row."""
    columns = log.features.to_numpy(), log.arm_features, log.reward, log.propensity, q
    users, arms, reward, propensity, q = (torch.tensor(x, dtype=torch.float32) for x in columns)
    menu, action = (torch.tensor(x, dtype=torch.long) for x in (log.menu, log.action))
    of_user = torch.nn.Linear(users.shape[1], TRAINING.hidden)
    of_arm = torch.nn.Linear(arms.shape[2], TRAINING.hidden, bias=False)
    output = torch.nn.Linear(TRAINING.hidden, 1)
    parameters = [p for layer in (of_user, of_arm, output) for p in layer.parameters()]
    optimiser = torch.optim.AdamW(parameters, TRAINING.learning_rate, weight_decay=1e-4)
    for _ in range(epochs):
        for rows in torch.randperm(len(log)).split(TRAINING.batch):
            hidden = torch.relu(of_user(users[rows])[:, None] + of_arm(arms[menu[rows]]))
            logs = torch.log_softmax(output(hidden)[..., 0], 1)
            p, played, predicted = logs.exp(), action[rows, None], q[rows]
            weight = (p.gather(1, played)[:, 0] / propensity[rows]).clamp(max=TRAINING.clip)
            residual = reward[rows] - predicted.gather(1, played)[:, 0]
            value = (p * (predicted - TRAINING.entropy * logs)).sum(1) + weight * residual
            optimiser.zero_grad()
            (-value.mean()).backward()
            optimiser.step()


def ours(log: bj.Log, q: np.ndarray, epochs: int) -> None:
    bj.offline.fit_policies(log, [TRAINING.replace(epochs=epochs)], q, identities=False)


def rate(train: Callable[..., None], log: bj.Log, q: np.ndarray) -> float:
    began = time.perf_counter()
    train(log, q, TRAINING.epochs)
    return TRAINING.epochs * len(log) / (time.perf_counter() - began)


if __name__ == "__main__":
    done = bj.offline.run(sys.argv[1] if sys.argv[1:] else "ml-1m")
    shared, part = done.train_log, done.train_log[:20_000]
    separate = bj.Log(
        part.reward,
        part.propensity,
        part.action,
        part.features,
        arm_features=part.arm_features[part.menu],
        menu=np.arange(len(part)),
    )
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    for name, log in {"a menu per user": shared, "a menu per row": separate}.items():
        q = done.reward_model(log)
        rate(ours, log, q)  # compiles
        mine, theirs = np.transpose([(rate(ours, log, q), rate(pytorch, log, q)) for _ in range(3)])
        low, middle, high = np.quantile(mine / theirs, [0, 0.5, 1])
        print(
            f"{name}: {np.median(mine):,.0f} rows per second against {np.median(theirs):,.0f},"
            f" {middle:.1f} times ({low:.1f} to {high:.1f})"
        )
