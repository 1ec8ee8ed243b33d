"""Tables and figures, from regret that is given."""

import io

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import Always

import bandits_jax as bj
from bandits_jax.agents import DETC, FGTS
from bandits_jax.simulation.labels import describe

AGENTS = (DETC(), FGTS(beta=0.5), FGTS())
WORLD = bj.envs.movielens()


def result_of(agents=AGENTS, trials=7):
    regret = np.random.default_rng(0).random((len(agents), trials, 4)).cumsum(-1)
    return bj.Result.of(describe([WORLD], agents), [5, 10, 15, 20], regret[..., None], [], "cpu")


def test_the_summary_has_a_row_per_agent_in_order():
    result = result_of()
    summary = result.summary()
    assert list(summary.columns[:8]) == [
        *["agent", "explore", "beta", "sigma"],
        *["rounds", "trials", "regret_mean", "regret_std"],
    ]
    assert summary.agent.tolist() == ["detc", "fg-ts", "fg-ts"]
    assert summary.beta.tolist()[1:] == [0.5, 1]
    assert summary.label.tolist() == [
        "DETC (study variant)",
        "FG-TS (study variant) beta=0.5",
        "FG-TS (study variant) beta=1",
    ]
    interval = scipy.stats.ttest_1samp(result.regret[..., -1], 0, axis=1).confidence_interval()
    np.testing.assert_allclose([summary.regret_low, summary.regret_high], interval)


def test_curves_are_tidy():
    result = result_of()
    runs = result.trial_curves()
    cell = runs.query("beta == 0.5 and trial == 4 and rounds == 15")
    assert cell.regret.item() == result.regret[1, 4, 2]
    grouped = runs.groupby(["rounds", "label"], sort=False).regret.agg(["mean", "std"])
    np.testing.assert_allclose(result.curves()[["regret_mean", "regret_std"]], grouped)


@pytest.mark.parametrize("baseline", [0, -3, "detc", "DETC (study variant)", DETC()])
def test_differences_are_paired(baseline):
    result = result_of()
    table, regret = result.differences(baseline, rounds=10, level=0.9), result.regret[..., 1]
    interval = scipy.stats.ttest_rel(regret[1:], regret[[0, 0]], axis=1).confidence_interval(0.9)
    np.testing.assert_allclose([table.difference_low, table.difference_high], interval)
    assert set(table.baseline) == {"DETC (study variant)"}


def test_unclear_requests_are_refused():
    with pytest.raises(ValueError, match="2 agents match"):
        result_of().differences("fg-ts")
    with pytest.raises(ValueError, match="not recorded at round 7"):
        result_of().summary(7)
    with pytest.raises(ValueError, match="level"):
        result_of().summary(level=95)


def test_one_trial_has_a_mean_and_no_interval():
    summary = result_of(trials=1).summary()
    assert summary.regret_mean.notna().all() and summary.regret_low.isna().all()


def test_labels_and_columns_never_collide():
    class Clashing(Always):
        rounds: int = 3

    summary = result_of([Clashing(), Clashing()]).summary()
    assert summary.label.tolist() == ["Clashing", "Clashing #2"]
    assert (summary.rounds[0], summary.agent_rounds[0]) == (20, 3)


def test_the_figure_shows_means_and_intervals_up_to_a_round():
    result = result_of()
    ax = bj.plots.regret(result, rounds=15)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == result.labels
    np.testing.assert_allclose(ax.lines[1].get_ydata(), [0, *result.regret[1, :, :3].mean(0)])
    top = ax.collections[1].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(result.summary(15).regret_high[1])


def test_a_crowded_figure_keeps_the_best_and_never_a_failure():
    result = result_of(bj.grid(Always, arm=range(15)))
    result.regret[:] = np.arange(15.0)[:, None, None]
    result.regret[0, 0] = np.nan
    ax = bj.plots.regret(result)
    assert [line.get_label() for line in ax.lines] == result.labels[1:11]
    assert "best 10 of 15" in ax.get_title()


def test_names_stay_text_in_figures():
    class Odd(Always):
        title = r"_costs $\oops$"

    ax = bj.plots.regret(result_of([Odd()]))
    ax.figure.savefig(io.BytesIO())
    assert ax.get_legend().get_texts()[0].get_text() == Odd.title


def test_the_best_of_many_equal_settings_is_not_flattered():
    result = result_of(bj.grid(FGTS, beta=np.linspace(0.1, 1, 2_000)), trials=20)
    winner = result.regret[:, :10, -1].mean(1).argmin()
    assert result.best().regret_mean.item() == result.regret[winner, 10:, -1].mean()
    assert result.best().regret_low.item() < 2 < result.best().regret_high.item()
    result.regret[winner, 19] = np.nan
    assert result.best().label.item() != result.labels[winner]


def test_sweep_plots_show_the_summary():
    result = result_of(bj.grid(FGTS, sigma=[0.1, 0.2], beta=np.geomspace(0.01, 1, 5)))
    result.regret[3, 0] = np.nan
    means = result.summary().regret_mean.to_numpy().reshape(2, 5)
    ax = bj.plots.setting(result, "beta")
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], means)
    assert ax.get_xscale() == "log"
    assert bj.plots.heatmap(result, "beta", "sigma", ax=ax) is ax
    np.testing.assert_array_equal(ax.images[0].get_array().filled(np.nan), means)
    with pytest.raises(ValueError, match="did you mean 'beta'"):
        bj.plots.setting(result, "betta")


def test_exported_text_stays_text(tmp_path):
    table = pd.DataFrame({"a_b": ["=1+1", "[x] | 5% *b*"], "n": [-1.5, np.nan]})
    for suffix in ("csv", "md", "tex"):
        bj.save_table(table, tmp_path / f"t.{suffix}")
    assert (tmp_path / "t.csv").read_text().splitlines()[1] == "'=1+1,-1.5"
    assert r"\[x\] \| 5% \*b\*" in (tmp_path / "t.md").read_text()
    assert all(part in (tmp_path / "t.tex").read_text() for part in (r"a\_b", r"{}[x] | 5\%"))


def test_an_interval_for_regret_stays_above_0():
    regret = np.zeros_like((result := result_of()).regret)
    regret[:, 0] = 100
    assert (result.replace(regret=regret).summary().regret_low == 0).all()
