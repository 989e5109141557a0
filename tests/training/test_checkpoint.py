"""The checkpoint format: round trips, invalid files, format numbers and strict loading."""

import os
import pickle
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleshield.errors import RuleshieldError
from ruleshield.migrations import CHECKPOINT_FORMAT
from ruleshield.training import checkpoint
from ruleshield.training.agent_factory import build_local_trainer
from ruleshield.training.run import open_run
from ruleshield.training.run_directory import load_run_state, restore_run_config

STORED_RUNS = Path(__file__).parents[1] / "formats" / "runs"

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
TREES = st.recursive(
    SCALARS | st.binary(),
    lambda children: (
        st.lists(children)
        | st.tuples(children, children)
        | st.dictionaries(SCALARS | st.tuples(SCALARS), children)
    ),
    max_leaves=12,
)


class MakesDirectoryOnUnpickle:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_load_never_executes_code(tmp_path):
    payload = MakesDirectoryOnUnpickle(tmp_path / "executed")
    path = tmp_path / "checkpoint.npz"
    np.savez(path, tree=np.array([payload], dtype=object))
    for content in (path.read_bytes(), pickle.dumps(payload), b"", path.read_bytes()[:99]):
        path.write_bytes(content)
        with pytest.raises(RuleshieldError, match="not a valid ruleshield checkpoint"):
            open_run(tmp_path)
    assert not (tmp_path / "executed").exists()


@pytest.mark.slow
@given(tree=TREES)
def test_checkpoint_round_trips(tree, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "round_trip.npz"
    checkpoint.save_checkpoint(path, {"state": tree})
    assert checkpoint.load_checkpoint(path) == {"state": tree}


def test_load_rejects_later_format(monkeypatch):
    monkeypatch.setattr(checkpoint, "CHECKPOINT_FORMAT", CHECKPOINT_FORMAT + 1)
    data = checkpoint.serialize_state({})
    with pytest.raises(RuleshieldError, match=f"format {CHECKPOINT_FORMAT + 1}.* newer ruleshield"):
        checkpoint.deserialize_state(data)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "path"),
    [
        ("rdq", ""),
        ("rdq", "metrics"),
        ("rdq", "agent"),
        ("rdq", "agent.progress"),
        ("rdq", "agent.layout_detector"),
        ("rdq", "agent.adaptive_shield"),
        ("rdq", "agent.learner"),
        ("rdq", "agent.learner.q_function"),
        ("rdq", "agent.learner.replay_buffer"),
        ("adc", "agent"),
        ("adc", "agent.sarsa"),
        ("adc", "agent.planner"),
        ("adc", "agent.operators"),
        ("ppo", "agent"),
        ("ppo", "agent.policy"),
        ("ltn-learned", "agent"),
    ],
)
def test_load_state_dict_names_missing_and_unknown_keys(agent, path):
    state = load_run_state(STORED_RUNS / agent)
    trainer = build_local_trainer(restore_run_config(state["config"], domain=""))
    component = reduce(getitem, path.split(".") if path else [], state["training"])

    component["extra"] = 0
    with pytest.raises(RuleshieldError, match="unknown key 'extra'"):
        trainer.load_state_dict(state["training"])
    del component["extra"]

    for key in list(component):
        value = component.pop(key)
        with pytest.raises(RuleshieldError, match=f"missing key '{key}'"):
            trainer.load_state_dict(state["training"])
        component[key] = value
