"""Distinguishing a generated config.yaml from a user's file of overrides."""

from pathlib import Path

from ruleshield.config import flatten_settings, read_config, write_config
from ruleshield.training.run_config import RunConfig, read_overrides

UNMARKED_CONFIG = Path(__file__).parents[1] / "formats" / "runs" / "rdq" / "config.yaml"


def test_read_overrides_keeps_all_keys_without_domain(tmp_path):
    values = flatten_settings(RunConfig())
    del values["domain"]
    path = tmp_path / "config.yaml"
    write_config(path, values)
    assert read_overrides(path).keys() == values.keys()


def test_read_overrides_omits_implied_values_of_marked_file(tmp_path):
    path = tmp_path / "config.yaml"
    write_config(path, {"domain": "crossroad", "shield.enabled": True, "seed": 7})
    overrides = read_overrides(path)
    assert overrides["seed"] == 7
    assert "shield.enabled" not in overrides


def test_read_overrides_recognises_generated_file_without_marker(tmp_path):
    path = tmp_path / "config.yaml"
    text = UNMARKED_CONFIG.read_text().replace("frozenlake", "crossroad")
    path.write_text(text.replace("env.size: 4", "env.size: 8"))
    overrides = read_overrides(path)
    assert "shield.enabled" not in overrides
    assert overrides["detection.hurry"] is False  # added later, and enabled by Crossroad's tuning


def test_read_overrides_keeps_all_keys_of_long_user_file(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(UNMARKED_CONFIG.read_text().replace("seed: 0\n", ""))
    assert read_overrides(path) == read_config(path)
