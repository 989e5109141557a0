import os
import random
import signal
import sys
import time
from contextlib import ExitStack

import pytest
from helpers.commands import assert_same_run, read_until, start_process

from ruleshield.errors import RuleshieldError
from ruleshield.training.run import open_run, run_training
from ruleshield.training.run_directory import OutputSettings
from ruleshield_nodes.graphs.plan import build_launch_plan, find_graph
from ruleshield_nodes.nodes.perception import PerceptionNode
from ruleshield_nodes.runtime.graph_runner import start_graph

NOVELTY_ARGUMENTS = {"novelty": "swapped-controls", "base_steps": 1200, "steps": 600, "seed": 2}


@pytest.fixture(autouse=True)
def restore_environment():
    """Undo the changes that start_graph makes to os.environ."""
    original_environment = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(original_environment)


def run_graph(output_directory, **arguments):
    with start_graph("rdq", {"out": output_directory, **arguments}, []) as runtime:
        return runtime.run()


def start_processes(stack, **arguments):
    """Start each node as ros2 launch would, and return the processes by name."""
    nodes, namespace, environment = build_launch_plan(find_graph("rdq"), arguments)
    processes = {}
    for name, parameters in nodes:
        command = [sys.executable, "-c", f"from ruleshield_nodes.nodes.{name} import main; main()"]
        command += ["--ros-args", "-r", f"__ns:=/{namespace}"]
        for key, value in parameters.items():
            command += ["-p", f"{key}:='{value}'"]
        processes[name] = stack.enter_context(
            start_process(command, env={**os.environ, **environment})
        )
    return processes


@pytest.mark.parametrize(
    "arguments",
    [
        NOVELTY_ARGUMENTS,
        {"domain": "frozenlake", "steps": 800},
        {"domain": "CartPole-v1", "steps": 400},
    ],
)
@pytest.mark.slow
def test_graph_run_equals_local_run(arguments, tmp_path):
    run_graph(tmp_path / "ros", **{**arguments, "steps": 150})
    run_graph(tmp_path / "ros", resume=True, steps=arguments["steps"])
    run_training(OutputSettings(str(tmp_path / "local")), arguments)
    assert_same_run(tmp_path / "ros", tmp_path / "local")


@pytest.mark.slow
def test_graph_run_is_independent_of_message_timing(tmp_path, monkeypatch):
    original_answer = PerceptionNode.answer
    responses = []
    rng = random.Random(0)

    def answer_with_delays(node, request):
        if rng.random() < 0.05:
            time.sleep(rng.uniform(0, 0.05))
        if responses:  # a percept of an earlier step or episode arrives first
            node._publisher.publish(rng.choice(responses))
        responses.append(original_answer(node, request))
        return responses[-1]

    monkeypatch.setattr(PerceptionNode, "answer", answer_with_delays)
    run_graph(tmp_path / "ros", steps=300)
    run_training(OutputSettings(str(tmp_path / "local")), {"steps": 300})
    assert_same_run(tmp_path / "ros", tmp_path / "local")


@pytest.mark.slow
def test_unresponsive_node_times_out(tmp_path, monkeypatch):
    monkeypatch.setattr(PerceptionNode, "answer", lambda node, request: None)
    with pytest.raises(RuleshieldError, match=r"no response from .*perception"):
        run_graph(tmp_path, timeout=1.5)


@pytest.mark.slow
def test_interrupted_processes_resume_exactly(tmp_path):
    with ExitStack() as stack:
        processes = start_processes(stack, out=tmp_path / "ros", steps=10**7)
        read_until(processes["policy"], "+ unsafe")
        for process in processes.values():
            process.send_signal(signal.SIGINT)
        for process in processes.values():
            assert "Traceback" not in process.communicate()[0]
            assert process.returncode == 0
    steps = open_run(tmp_path / "ros").agent.progress.steps + 300
    assert steps > 300
    run_training(OutputSettings(str(tmp_path / "ros"), resume=True), {"steps": steps})
    run_training(OutputSettings(str(tmp_path / "local")), {"steps": steps})
    assert_same_run(tmp_path / "ros", tmp_path / "local")


@pytest.mark.parametrize("killed_node", ["gym_bridge", "rule_induction"])
@pytest.mark.slow
def test_policy_reports_killed_node(killed_node, tmp_path):
    with ExitStack() as stack:
        processes = start_processes(stack, out=tmp_path, steps=10**7)
        read_until(processes["policy"], "+ unsafe")
        processes[killed_node].kill()
        assert f"error: node {killed_node} has exited" in processes["policy"].communicate()[0]
        assert processes["policy"].returncode == 1
        for process in processes.values():
            process.terminate()
        for process in processes.values():
            process.wait()
    assert not open_run(tmp_path).is_finished


def test_simulation_plan_is_isolated_by_default(tmp_path):
    graph = find_graph("rdq")
    first = build_launch_plan(graph, {"out": tmp_path})
    second = build_launch_plan(graph, {"out": tmp_path})
    assert first.namespace != second.namespace
    assert first.environment["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
    networked = build_launch_plan(graph, {"out": tmp_path, "network": "true", "namespace": "lab"})
    assert (networked.namespace, networked.environment) == ("lab", {})


def test_arguments_override_config_and_reject_typos(tmp_path):
    (tmp_path / "c.yaml").write_text("seed: 3\nsteps: 5\ninduction:\n  repeats: 2\n")
    arguments = {"config": tmp_path / "c.yaml", "seed": "4", "out": tmp_path}
    nodes = dict(build_launch_plan(find_graph("rdq"), arguments).nodes)
    assert (nodes["policy"]["seed"], nodes["policy"]["steps"]) == ("4", "5")
    assert nodes["rule_induction"]["repeats"] == "2"
    with pytest.raises(RuleshieldError, match="did you mean 'steps'"):
        build_launch_plan(find_graph("rdq"), {"stpes": "5"})


@pytest.mark.slow
def test_demo_prints_comparison_and_writes_report(tmp_path):
    arguments = [f"out:={tmp_path}", "base_steps:=2500", "steps:=500"]
    with start_process([sys.executable, "-m", "ruleshield_nodes.runtime.demo", *arguments]) as demo:
        output = demo.communicate()[0]
    assert demo.returncode == 0, output
    assert "noticed a novelty: an action has another effect" in output
    table_rows = output.splitlines()[-4:-2]
    rdq_failures, dqn_failures = (int(row.split()[1]) for row in table_rows)
    assert 0 < rdq_failures < dqn_failures
    assert output.endswith(f"{tmp_path / 'report.html'}\n")
    assert "<td>dqn</td>" in (tmp_path / "report.html").read_text()
