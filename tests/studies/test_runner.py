"""End-to-end tests of the study runner, with the novelty protocol."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from helpers.commands import RULESHIELD_COMMAND, start_process, wait_until
from helpers.study_samples import (
    get_result_mtimes,
    read_hanging_worker_pids,
    read_study_results,
    write_study,
)
from tensorboardX.proto.event_pb2 import Event

from ruleshield.cli.main import main

pytestmark = pytest.mark.slow

TESTS_DIRECTORY = Path(__file__).parents[1]
UNSHARE_COMMAND = ["unshare", "--map-root-user", "--net", "--pid", "--kill-child", "--mount-proc"]


@pytest.fixture(scope="module")
def reference_study(tmp_path_factory):
    """The output directory of the sample study, run without interruption."""
    directory = tmp_path_factory.mktemp("study")
    study_path = write_study(directory, directory)
    main(["study", str(study_path), "--workers=1", f"--out={directory / 'out'}"])
    return directory / "out"


def read_final_scalars(event_path):
    """Return the last value of each tag in a TensorBoard event file."""
    data, values = event_path.read_bytes(), {}
    while data:  # a record is an 8-byte length and an event, each followed by a 4-byte checksum
        event_end = 12 + int.from_bytes(data[:8], "little")
        summary = Event.FromString(data[12:event_end]).summary
        values |= {value.tag: value.simple_value for value in summary.value}
        data = data[event_end + 4 :]
    return values


def wait_for_hanging_worker(control_directory, level):
    """Return the id of the worker that hangs on ``level``."""
    wait_until(lambda: read_hanging_worker_pids(control_directory, level), 120)
    return read_hanging_worker_pids(control_directory, level)[0]


def test_study_writes_tables_logs_and_report(reference_study):
    results = json.loads((reference_study / "summary.json").read_text())["results"]
    assert [(row["domain"], row["novelty"], row["agent"], row["levels"]) for row in results] == [
        ("custom", novelty, agent, 3)
        for novelty in ("flipped", "swapped-controls")
        for agent in ("rdq", "dqn-fast")
    ]
    rdq, dqn = results[:2]
    assert rdq["recovered"] == 3
    assert rdq["failures"] < dqn["failures"]
    interval = dqn["intervals"]["failures"]
    assert interval["low"] < dqn["failures"] < interval["high"]
    trial_rows, episodes_text = read_study_results(reference_study)
    assert len(trial_rows) == 12
    for episode in (-20, 0, 24):
        assert f"custom,flipped,rdq,1,10002,{episode}," in episodes_text
    assert (reference_study / "report.html").read_text().count("<svg") == 4
    [event_path] = (reference_study / "tensorboard" / "rdq").iterdir()
    assert read_final_scalars(event_path)["custom/flipped/recovered"] == 1


def test_study_resumes_after_kills_and_failed_jobs(reference_study, tmp_path, get_study_error):
    study_path = write_study(tmp_path, tmp_path, hanging_levels=(10001, 10002))
    output_directory = tmp_path / "out"
    arguments = [str(study_path), "--workers=1", f"--out={output_directory}"]
    with start_process([*RULESHIELD_COMMAND, "study", *arguments]) as process:
        worker_pid = wait_for_hanging_worker(tmp_path, 10001)
        assert "another process is working" in get_study_error(*arguments)
        os.kill(worker_pid, signal.SIGKILL)
        wait_for_hanging_worker(tmp_path, 10002)
        process.kill()
        output, _ = process.communicate(timeout=30)  # the pipe closes once all workers have exited
        assert "lost its worker" in output
    initial_mtimes = get_result_mtimes(output_directory)
    assert len(initial_mtimes) == 8

    (tmp_path / "fail-10002").touch()
    assert "4 of 14 jobs failed" in get_study_error(*arguments)
    assert len(read_study_results(output_directory)[0]) == 8
    assert "injected failure" in (output_directory / "report.html").read_text()

    (tmp_path / "fail-10002").unlink()
    main(["study", *arguments])
    assert initial_mtimes.items() <= get_result_mtimes(output_directory).items()
    assert read_study_results(output_directory) == read_study_results(reference_study)


def test_study_exits_cleanly_on_ctrl_c(tmp_path):
    study_path = write_study(tmp_path, tmp_path, hanging_levels=(10000,))
    arguments = [study_path, "--agents=rdq", "--workers=1", "--out", tmp_path / "out"]
    command = [*RULESHIELD_COMMAND, "study", *arguments]
    with start_process(command, start_new_session=True) as process:
        worker_pid = wait_for_hanging_worker(tmp_path, 10000)
        os.killpg(process.pid, signal.SIGINT)
        output, _ = process.communicate(timeout=30)
    assert process.returncode == 130
    assert "Traceback" not in output
    with pytest.raises(ProcessLookupError):
        os.kill(worker_pid, 0)


def test_study_on_two_ray_nodes_matches_local_results(reference_study, tmp_path):
    if subprocess.run([*UNSHARE_COMMAND, "true"], check=False).returncode:
        pytest.skip("needs user namespaces")
    study_directory, control_directory = tmp_path / "study", tmp_path / "control"
    write_study(study_directory, control_directory, hanging_levels=(10001, 10002))
    cluster_script = Path(__file__).with_name("two_nodes.py")
    command = [*UNSHARE_COMMAND, sys.executable, cluster_script, study_directory, control_directory]
    command += [*RULESHIELD_COMMAND, "study", "study.yaml", "--ray=127.0.0.1:6379", "--out=out"]
    with tempfile.TemporaryDirectory() as ray_directory:  # tmp_path is too long for socket paths
        environment = {
            **os.environ,
            "PYTHONPATH": f"{TESTS_DIRECTORY}:{os.environ.get('PYTHONPATH', '')}",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_TMPDIR": ray_directory,
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        with start_process(command, env=environment) as process:
            output = process.stdout.read()
            assert process.wait() == 0, output
    assert output.count("lost its worker") >= 2
    assert read_study_results(study_directory / "out") == read_study_results(reference_study)


def test_study_rejects_directory_with_other_settings(reference_study, tmp_path, get_study_error):
    study_path, out_option = reference_study.parent / "study.yaml", f"--out={reference_study}"
    assert "with seed=1" in get_study_error(study_path, "--seed=2", out_option)
    assert "with learner.batch" in get_study_error(study_path, "--learner.batch=8", out_option)
    assert "with domain=custom.py" in get_study_error("crossroad", out_option)
    other_task = "--agents=ppo", "--base-steps=9"
    assert "with base_steps" in get_study_error(study_path, *other_task, out_option)
    edited_study_path = write_study(tmp_path, tmp_path)
    assert "custom.py has changed" in get_study_error(edited_study_path, out_option)


def test_study_without_novelties_trains_from_scratch(tmp_path):
    options = ["--agents=dqn,ppo", "--levels=2", "--steps=300", "--ppo.rollout=128", "--workers=1"]
    main(["study", "CartPole-v1", *options, f"--out={tmp_path}"])
    trial_rows, _ = read_study_results(tmp_path)
    assert [(row["agent"], row["level"]) for row in trial_rows] == [
        (agent, seed) for agent in ("dqn", "ppo") for seed in "01"
    ]
