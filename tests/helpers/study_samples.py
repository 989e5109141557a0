"""A small study of a custom domain, whose levels can be made to fail or to hang.

Files in a control directory select the behaviour. While ``fail-LEVEL`` exists, that level raises.
The worker that deletes ``hang-LEVEL`` writes its ids to ``pid-LEVEL`` and sleeps.
"""

import csv

DOMAIN_TEMPLATE = """
import contextlib, dataclasses, os, pathlib, time
from ruleshield.envs.registry import find_domain
from ruleshield.envs.settings import DomainSettings

frozenlake = find_domain("frozenlake", DomainSettings(size=4))
control_directory = pathlib.Path({control_directory!r})

def make_env(novelty, level):
    if (control_directory / f"fail-{{level}}").exists():
        raise OSError("injected failure")
    with contextlib.suppress(FileNotFoundError):
        (control_directory / f"hang-{{level}}").unlink()  # succeeds in only one worker
        (control_directory / f"pid-{{level}}").write_text(f"{{os.getpid()}} {{os.getppid()}}")
        time.sleep(100)
    return frozenlake.make(novelty, level)

domain = dataclasses.replace(frozenlake, name="custom", make=make_env)
"""

STUDY_YAML = """
domains: [custom.py]
novelties: [flipped, swapped-controls]
agents:
  - rdq
  - dqn-fast: {agent: dqn, learner.learning_rate: 3e-3}
seeds: [1]
levels: 3
episodes: 25
settings:
  base_steps: 1500
  exploration: {steps: 1000}
"""


def write_study(study_directory, control_directory, hanging_levels=()):
    """Write the domain file and the study file, and return the path of the latter."""
    for directory in (study_directory, control_directory):
        directory.mkdir(exist_ok=True)
    for level in hanging_levels:
        (control_directory / f"hang-{level}").touch()
    source = DOMAIN_TEMPLATE.format(control_directory=str(control_directory))
    (study_directory / "custom.py").write_text(source)
    study_path = study_directory / "study.yaml"
    study_path.write_text(STUDY_YAML)
    return study_path


def read_study_results(output_directory):
    """Return the rows of levels.csv without their timings, and the text of episodes.csv."""
    with (output_directory / "levels.csv").open() as file:
        rows = [{**row, "seconds": None} for row in csv.DictReader(file)]
    return rows, (output_directory / "episodes.csv").read_text()


def get_result_mtimes(output_directory):
    """Return the modification time of each job's result file, by file name."""
    return {path.name: path.stat().st_mtime_ns for path in output_directory.glob("cells/*.json")}


def read_hanging_worker_pids(control_directory, level):
    """Return the ids of the worker that hangs on ``level`` and of its parent, or an empty list."""
    path = control_directory / f"pid-{level}"
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []
