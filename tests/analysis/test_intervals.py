import numpy as np
import pandas as pd
import pytest

from dawn_agent.analysis.intervals import estimates, totals


def test_intervals_cover_the_truth_when_scenes_of_a_log_fail_together():
    random, logs = np.random.default_rng(0), pd.Series(np.arange(12).repeat(30))
    values = pd.DataFrame(random.normal(size=(12, 400))[logs] + random.normal(size=(360, 400)))  # 400 trials

    def coverage(groups):
        return np.mean([e.low < 0 < e.high for e in estimates(totals(values, groups)).values()])

    assert 0.92 < coverage(logs) < 0.98
    assert coverage(pd.Series(range(360))) < 0.5


def test_the_mean_is_over_scenes_and_needs_two_logs_for_an_interval():
    values = pd.DataFrame({"all": [1.0, 1, 1, 0], "one log": [1, 0, np.nan, np.nan], "none": np.nan})
    found = estimates(totals(values, pd.Series(list("aaab"))))
    assert found["all"] == (0.75, 0, 1)
    assert found["one log"] == pytest.approx((0.5, np.nan, np.nan), nan_ok=True)
    assert np.isnan(found["none"]).all()
