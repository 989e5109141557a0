"""Sarsa(λ) and the intrinsic reward."""

import math

import pytest

from ruleshield.agents.adc.sarsa import Sarsa, compute_peak_reward, compute_wundt_reward
from ruleshield.agents.adc.settings import AdcSettings, WundtSettings

WUNDT = WundtSettings()


def test_wundt_reward_peaks_at_intermediate_novelty():
    expected = (0.5 - 1 / (1 + math.exp(12 * 0.9))) / 2
    assert compute_wundt_reward(0.3, WUNDT) == pytest.approx(expected)
    assert compute_wundt_reward(0, WUNDT) < 0.05
    assert 0.45 < compute_wundt_reward(0.8, WUNDT) <= compute_peak_reward(WUNDT)
    assert abs(compute_wundt_reward(1.7, WUNDT)) < 0.01


def test_intrinsic_reward_is_zero_in_explored_states():
    sarsa = Sarsa()
    rewards = [sarsa.record_visit(("frequent",), 2, WUNDT) for _ in range(5)]
    assert rewards[0] == compute_peak_reward(WUNDT)
    assert all(rewards[:4])
    assert rewards[4] == 0

    sarsa.record_step(("tried",), 0, 0.0)
    sarsa.record_step(("tried",), 1, 0.0)
    assert sarsa.record_visit(("tried",), 2, WUNDT) == 0


def test_traces_propagate_reward_and_copies_keep_values():
    sarsa = Sarsa()
    for name, reward in (("a", 0.0), ("b", 0.0), ("c", 10.0)):
        sarsa.record_step((name,), 0, reward)
        sarsa.update_values(0.0, 1, AdcSettings())
    assert [sarsa.q_values[(name,)][0] for name in "abc"] == pytest.approx([0.81**2, 0.81, 1.0])

    sarsa.copy_state_values(("c",), ("c", "d"))
    assert sarsa.q_values["c", "d"] == [1.0]
