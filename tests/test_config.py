import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleshield.config import (
    apply_overrides,
    flatten_settings,
    format_setting_value,
    read_config,
    write_config,
)
from ruleshield.errors import RuleshieldError
from ruleshield.robot.settings import ShieldNodeSettings
from ruleshield.studies.spec import StudySettings
from ruleshield.training.run_config import RunConfig


def load_config_text(tmp_path, text):
    (tmp_path / "c.yaml").write_bytes(text.encode())
    return apply_overrides(RunConfig(), read_config(tmp_path / "c.yaml"))


def test_nested_and_dotted_keys_are_equivalent(tmp_path):
    nested = load_config_text(
        tmp_path, "env:\nsteps: 1e4\nlearner:\n  learning_rate: 1e-4\n  hidden: [8, 9]\n"
    )
    dotted = "\ufeffsteps: 10_000\r\nlearner.learning_rate: '0.0001'\r\nlearner.hidden: 8,9\r\n"
    assert (
        nested
        == load_config_text(tmp_path, dotted)
        == load_config_text(tmp_path, f"{dotted}format: '1'")
    )
    assert nested.steps == 1e4
    assert nested.learner.learning_rate == 1e-4
    assert nested.learner.hidden == (8, 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learner:\n  gama: 0.9", "did you mean 'learner.gamma'"),
        ("batch: 9", "did you mean 'learner.batch'"),
        ("seed: 1\nseed: 2", "c.yaml:2"),
        ("learner: {gamma: 0.5}\nlearner.gamma: 0.6", "learner.gamma is given twice"),
        ("novelty: 2027-13-01", "c.yaml has a value that YAML cannot read"),
        ("learner:\n\tgamma: 0.9", "c.yaml:2"),
        ("learner.gamma: 0,9", "must be a number"),
        ("learner.gamma: .nan", "must be a number"),
        ("steps: 1.5", "whole number"),
        ("steps: true", "whole number"),
        ("env.slippery: maybe", "true or false"),
        ("\n", "is empty"),
        ("- steps", "key: value"),
        ("format: 2", "newer ruleshield"),
        ("seed: !!python/object/apply:os.getpid []", "c.yaml:1"),
    ],
)
def test_invalid_config_is_reported(text, message, tmp_path):
    with pytest.raises(RuleshieldError) as caught:
        load_config_text(tmp_path, text)
    assert message in str(caught.value)


@pytest.mark.slow
@given(
    st.floats(0, 1), st.lists(st.integers(1, 99), max_size=3), st.booleans(), st.integers(0, 10**9)
)
def test_settings_round_trip_through_text_and_yaml(tmp_path_factory, gamma, hidden, slippery, seed):
    values = {"learner.gamma": gamma, "learner.hidden": hidden, "env.slippery": slippery}
    config = apply_overrides(RunConfig(), {**values, "seed": seed})
    texts = {key: format_setting_value(value) for key, value in flatten_settings(config).items()}
    assert apply_overrides(RunConfig(), texts) == config
    path = tmp_path_factory.getbasetemp() / "round_trip.yaml"
    write_config(path, flatten_settings(config))
    assert apply_overrides(RunConfig(), read_config(path)) == config


def test_list_of_pairs_is_flattened():
    corners = [[0.3, 0.2], [-0.3, 0.2], [0.0, -0.2]]
    as_list = apply_overrides(ShieldNodeSettings(), {"footprint": corners})
    as_string = apply_overrides(ShieldNodeSettings(), {"footprint": str(corners)})
    assert as_list.footprint == as_string.footprint == (0.3, 0.2, -0.3, 0.2, 0.0, -0.2)


def test_list_text_accepts_quoted_items():
    settings = apply_overrides(StudySettings(), {"agents": """["rdq", 'dqn']"""})
    assert settings.agents == ("rdq", "dqn")
