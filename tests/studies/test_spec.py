from pathlib import Path

import pytest

from ruleshield.studies.spec import build_study_spec

SHIPPED_STUDIES = sorted(Path(__file__).parents[2].glob("studies/*.yaml"))


def test_build_study_spec_applies_precedence(tmp_path):
    (tmp_path / "study.yaml").write_text("""
domains:
  crossroad: {novelties: [opposite], learner: {gamma: 0.5}}
  frozenlake:
agents:
  rdq: {levels: 100}
  slow: {agent: dqn, learner.learning_rate: 1e-5, learner.batch: 4}
seeds: 3, 4
settings: {learner.learning_rate: 1e-3, learner.gamma: 0.9}
""")
    settings, conditions = build_study_spec(
        str(tmp_path / "study.yaml"), {}, {"learner.batch": "8"}
    )
    assert settings.seeds == (3, 4)
    learners = [each.config.learner for each in conditions]
    assert [
        (each.name, each.config.agent, len(each.novelties), each.level_count) for each in conditions
    ] == [
        ("crossroad.rdq", "rdq", 1, 100),
        ("crossroad.slow", "dqn", 1, 20),
        ("frozenlake.rdq", "rdq", 4, 100),
        ("frozenlake.slow", "dqn", 4, 20),
    ]
    assert [(each.gamma, each.learning_rate, each.batch) for each in learners] == [
        (gamma, rate, 8) for gamma in (0.5, 0.9) for rate in (1e-3, 1e-5)
    ]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("domain: crossroad", "did you mean 'domains'"),
        ("domains: crosroad", "did you mean 'crossroad'"),
        ("domains: crossroad\nagents: [rdq, dqm]", "did you mean 'dqn'"),
        ("domains: crossroad\nagents: [rdq, rdq]", "rdq twice"),
        ("domains: crossroad\nagents: {=1+1: {agent: rdq}}", "letters and digits"),
        ("domains: crossroad\nnovelties: [oposite]", "did you mean 'opposite'"),
        ("domains: crossroad\nsettings: {learner.gama: 1}", "did you mean 'learner.gamma'"),
        ("domains: crossroad\nbase_steps: 5", "base_steps goes under settings"),
        ("domains: crossroad\nnovelty: opposite", "did you mean 'novelties'"),
        ("domains: crossroad\nsettings: [1]", "key: value"),
        ("domains: Pendulum-v1", "Discrete"),
        ("domains: crossroad\nlevels: 10000\nseeds: [1, 2, 3, 4]", "the limit is"),
        ("domains: crossroad\nagents: {rdq: {seed: 2}}", "seed cannot be set under rdq"),
        ("domains: crossroad\nagents: {rdq: {levles: 2}}", "did you mean 'levels'"),
        ("agents: rdq", "at least one domain"),
    ],
)
def test_invalid_study_file_is_rejected_before_writing(
    text, expected_error, tmp_path, get_study_error
):
    (tmp_path / "study.yaml").write_text(text)
    assert expected_error in get_study_error(tmp_path / "study.yaml", "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_unknown_study_name_suggests_closest(tmp_path, get_study_error):
    assert "did you mean 'ltn-colours'" in get_study_error("ltn-colors", "--out", tmp_path)


@pytest.mark.parametrize("path", SHIPPED_STUDIES, ids=lambda path: path.stem)
def test_shipped_study_is_valid(path):
    assert len(build_study_spec(str(path), {}, {}).conditions) > 1
