"""Estimates against float64 formulas and known answers, in every form that a target takes."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import logged_world, values

import bandits_jax as bj
from bandits_jax.ope import Chosen, evaluate
from bandits_jax.ope.estimators import slope
from bandits_jax.ope.intervals import Bootstrap

ALL = ["ips", "clipped-ips", "snips", "dm", "dr", "sndr", "switch-dr", "shrinkage-dr"]


def test_two_rows_by_hand():
    log = bj.Log([1, 0], [0.5, 0.25], [0, 1])
    found = values(evaluate(log, [[0.8, 0.2]] * 2, [[0.6, 0.2]] * 2))
    assert [found[k] for k in ("ips", "snips", "dm", "dr")] == pytest.approx(
        [0.8, 2 / 3, 0.52, 0.76]
    )


@pytest.mark.parametrize("seed", range(5))
def test_every_estimator_matches_its_formula(seed):
    log, target, q, _ = logged_world(seed, 3_000, dtype=np.float32)
    log.reward = log.reward * 10.0 ** (seed - 2) - seed
    table = evaluate(log, target, q, estimators=ALL).estimates.set_index("estimator")

    rows, r, limit = np.arange(len(log)), log.reward, table.threshold
    target, q = target.astype(float), q.astype(float)
    w, direct = target[rows, log.action] / log.propensity, (target * q).sum(1)
    e, s = r - q[rows, log.action], limit["shrinkage-dr"]
    expected = [
        np.mean(w * r),
        np.mean(np.minimum(w, limit["clipped-ips"]) * r),
        np.sum(w * r) / np.sum(w),
        np.mean(direct),
        np.mean(direct + w * e),
        np.mean(direct) + np.sum(w * e) / np.sum(w),
        np.mean(direct + (w <= limit["switch-dr"]) * w * e),
        np.mean(direct + (w if np.isinf(s) else s * w / (w**2 + s)) * e),
    ]
    np.testing.assert_allclose(table.value[ALL], expected, rtol=1e-10)
    assert table.reliable[ALL].tolist() == [True, False, True, False, True, True, False, False]


def test_ips_and_dr_are_unbiased_over_every_log_of_a_tiny_problem():
    logger, target, click, q = [0.7, 0.3], [0.2, 0.8], [0.9, 0.4], [0.1, 0.5]
    total = 0
    for arm, reward in itertools.product((0, 1), repeat=2):
        chance = logger[arm] * (click[arm] if reward else 1 - click[arm])
        report = evaluate(bj.Log([reward], [logger[arm]], [arm], arm_ids=[0, 1]), [target], [q])
        total += chance * values(report)[["ips", "dr"]]
    assert total.tolist() == pytest.approx([0.2 * 0.9 + 0.8 * 0.4] * 2)


def test_nothing_is_clipped_unless_asked():
    log, target, *_ = logged_world(0, 500)
    assert list(values(evaluate(log, target)).index) == ["ips", "snips"]
    clipped = values(evaluate(log, target, clip=1.5))
    weight = log.played(target) / log.propensity
    assert clipped["clipped-ips"] == pytest.approx((weight.clip(max=1.5) * log.reward).mean())
    assert clipped["clipped-ips"] < clipped["ips"] == pytest.approx((weight * log.reward).mean())


def test_slope_takes_the_last_estimate_that_agrees():
    widths = np.array([1, 0.5, 0.1, 0.1])
    assert slope(np.ones(4), widths) == 3
    assert slope(np.array([0, 0.1, 0.2, 0.5]), widths) == 2
    assert slope(np.array([0, 3, 0, 0]), widths) == 0


def test_all_forms_of_a_target_and_all_chunk_sizes_agree():
    plain, _, q, _ = logged_world(1, 700)
    ids, best = np.array(list("vwxyz")), q.argmax(1)
    target = np.eye(5)[best]
    extras = {"Pick": ids[best], "p": plain.played(target), "row": np.arange(700)}
    extras |= {f"arm {name}": target[:, k] for k, name in enumerate(ids)}
    log = bj.Log(plain.reward, plain.propensity, plain.action, arm_ids=ids, extras=extras)
    targets = {
        "table": target,
        "callable": lambda part: target[part.extras.row],
        "ids": Chosen(ids[best]),
        "column of ids": Chosen("pick"),
        "column per arm": "arm *",
        "column": "P",
        "vector": log.played(target),
    }
    report = evaluate(log, targets, q)
    spread = report.estimates.groupby("estimator")[["value", "low", "high"]].agg(np.ptp)
    assert spread.max().max() < 1e-12
    assert report.estimates.groupby("target").size().sort_values().tolist() == [2] * 2 + [7] * 5
    chunked = evaluate(log, targets, lambda part: q[part.extras.row], chunk=64)
    pd.testing.assert_frame_equal(chunked.estimates, report.estimates)


def test_a_target_takes_only_its_own_reward_model_columns():
    extras = {"target_propensity": 0.5, "q_logged": 0.3, "q_target": 0.4}
    extras |= {"Target Propensity B": 0.5, "q_target_b": 0.7}
    log = bj.Log([0, 1], [0.5, 0.5], extras=pd.DataFrame(extras, range(2)))
    direct = evaluate(log).estimates.query("estimator == 'dm'")
    assert dict(zip(direct.target, direct.value, strict=True)) == {"target": 0.4, "b": 0.7}
    assert values(evaluate(log, {"renamed": "target_propensity"}))["dm"] == 0.4
    assert "dm" not in values(evaluate(log, [0.1, 0.9]))


def test_groups_are_the_evaluations_of_their_rows():
    plain, target, *_ = logged_world(2, 900)
    log = bj.Log(plain.reward, plain.propensity, plain.action, extras={"day": np.arange(900) % 11})
    report = evaluate(log, target, by="Day")
    assert report.diagnostics.group[1:].tolist() == list(map(str, range(11)))
    alone = evaluate(log[3::11], target[3::11]).estimates
    grouped = report.estimates.query("group == '3'").drop(columns="group")
    pd.testing.assert_frame_equal(grouped.reset_index(drop=True), alone)


def test_differences_and_lift_are_paired():
    log, target, *_ = logged_world(3, 20_000)
    nudged = 0.9 * target + 0.1 / 5
    report = evaluate(log, {"a": target, "b": nudged}, estimators="ips")
    row = report.differences.query("baseline == 'a'").iloc[0]
    terms = log.played(nudged - target) / log.propensity * log.reward
    assert row.value == pytest.approx(terms.mean())
    assert row.high - row.low == pytest.approx(2 * 1.96 * scipy.stats.sem(terms), rel=0.1)
    first = report.estimates.iloc[0]
    assert first.lift == pytest.approx(first.value / log.reward.mean() - 1)
    assert first.lift_low < first.lift < first.lift_high


def test_every_resample_of_snips_is_1_when_every_reward_is():
    weights = np.random.default_rng(0).random(300)
    report = evaluate(bj.Log(np.ones(300), np.full(300, 0.5)), weights, level=0.999)
    assert report.estimates.query("estimator == 'snips'").iloc[0, 2:5].tolist() == [1, 1, 1]


def test_the_bootstrap_agrees_with_scipy_s_on_skewed_data():
    sample = np.random.default_rng(0).gamma(2, size=400)
    bootstrap = Bootstrap(np.arange(400), 40_000, seed=0)
    ours = bootstrap.interval(bootstrap.totals(sample) / bootstrap.totals(np.ones(400)), 0.95)
    theirs = scipy.stats.bootstrap([sample], np.mean, n_resamples=40_000, random_state=0)
    assert ours[1:] == pytest.approx(
        tuple(theirs.confidence_interval), abs=0.12 * theirs.standard_error
    )


def test_repeating_each_user_s_row_narrows_only_the_interval_by_row():
    once, target, *_ = logged_world(4, 2_000)
    user = np.repeat(np.arange(2_000), 9)
    log = bj.Log(once.reward[user], once.propensity[user], once.action[user], user=user)

    def width(*arguments, **options):
        return np.ptp(evaluate(*arguments, **options).estimates.loc[0, ["low", "high"]])

    assert width(log, target[user]) == pytest.approx(width(once, target))
    assert width(log, target[user], resample="row") == pytest.approx(
        width(once, target) / 3, rel=0.15
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": np.full((4, 2), 0.3)}, "row 0.*sum of the target's"),
        ({"targets": [[1, 0], [1.5, -0.5]] * 2}, "row 1.*not a probability"),
        ({"targets": [0.5, 0.5, np.nan, 0.5]}, "row 2.*not a probability"),
        ({"targets": [50] * 4}, "percent"),
        ({"targets": lambda part: np.ones(len(part))}, r"must return \[rows, arms\]"),
        ({"targets": np.ones((2, 4))}, r"\(4,\) or \(4, 2\)"),
        ({"targets": None}, "no target_propensity"),
        ({"targets": "dya"}, "did you mean 'day'"),
        ({"reward_model": np.full((4, 2), np.nan)}, "reward model: nan"),
        ({"estimators": ["snisp"]}, "did you mean 'snips'"),
        ({"estimators": ["dr"]}, "dr needs a reward model"),
        ({"estimators": ["confidence-sequence"]}, r"needs rewards in \[0, 1\]"),
        ({"resample": "user"}, "no user column"),
        ({"level": 95}, "level must be at most"),
        ({"resamples": 10**12}, "resamples must be at most"),
    ],
)
def test_bad_requests_name_their_cause(options, message):
    log = bj.Log([1, 0, 2, 1], [0.5] * 4, [0, 1, 0, 1], extras={"day": [1, 2, 3, 4]})
    with pytest.raises(ValueError, match=message):
        evaluate(log, **{"targets": bj.ope.uniform} | options)


def test_many_arms_never_make_a_table_of_rows_by_arms():
    rows, arms = 30_000, 3_700
    log = bj.Log(np.arange(rows) % 2, np.full(rows, 1 / arms), np.arange(rows) % arms)
    tracemalloc.start()
    try:
        report = bj.ope.evaluate(log, bj.ope.uniform, lambda part: np.full((len(part), arms), 0.5))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows * arms  # an eighth of one such table
    assert values(report)["dr"] == pytest.approx(0.5)
