"""Run the commands and programs of each documentation page, with reduced step counts.

A code block whose first line is a comment with a file name is written to that file. Graphs run in
this process, with MuJoCo instead of Webots. Commands that need the reader's data, a cluster or many
minutes are only parsed. The bag tests run the commands of docs/bags.md.
"""

import re
import shlex
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from helpers.graphs import isolate_ros_network

from ruleshield.cli.main import main
from ruleshield_nodes.graphs.plan import find_graph
from ruleshield_nodes.runtime.graph_runner import parse_arguments, start_graph

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

#: A fenced block, or code in a table's cell.
EXAMPLE = re.compile(
    r"^```(\w*)\n(.*?)^```|\| `((?:\./run|ros2|ruleshield) [^`]*)` \|", re.M | re.S
)
PARSE_ONLY_COMMAND = re.compile(
    r" (bag|doctor|--ray|TASK_DIR) |study (mario|nao|ltn-|studies/|compare)"
)
STEP_OPTIONS = ["--steps=100", "--base-steps=100"]


def iter_examples(page):
    """Yield the language and the text of each example in ``page``."""
    for language, block, cell in EXAMPLE.findall(page.read_text()):
        if not re.search(r"FILE|RUN", cell):  # a synopsis
            yield ("sh", cell) if cell else (language, block)


def extract_commands(language, block):
    if language not in ("sh", "console"):
        return []
    lines = block.replace("\\\n", " ").splitlines()
    if language == "console":
        lines = [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
    return [line.removeprefix("./run ") for line in lines]


def run_command(line):
    match shlex.split(line, comments=True):
        case ["ruleshield", *arguments] if PARSE_ONLY_COMMAND.search(f"{line} "):
            with patch(f"ruleshield.cli.{arguments[0]}.run_command") as run:
                main(arguments)
            run.assert_called_once()
        case ["ruleshield", "train", *arguments]:
            step_options = STEP_OPTIONS[:1] if "--resume" in arguments else STEP_OPTIONS
            main(["train", *arguments, *step_options])
        case ["ruleshield", "study", *arguments]:
            main(["study", *arguments, *STEP_OPTIONS, "--levels=1", "--episodes=0", "--workers=1"])
        case ["ruleshield", "play", *arguments]:
            main(["play", *arguments, "--episodes=1"])
        case ["ruleshield", *arguments]:
            main(arguments)
        case ["graph", name, *arguments] | ["ros2", "launch", "ruleshield", name, *arguments]:
            run_graph(name.removesuffix(".launch.py"), parse_arguments(arguments))


def run_graph(name, graph_arguments):
    graph_arguments.pop("rules", None)  # from a command that was only parsed
    is_simulated = find_graph(name).simulated
    if is_simulated:
        graph_arguments |= {"steps": 20, "out": tempfile.mkdtemp(dir=".")}
        graph_arguments |= {"base_steps": 20} if name == "rdq" else {}
        graph_arguments |= {"simulator": "mujoco"} if name == "nao" else {}
    with isolate_ros_network(), start_graph(name, graph_arguments, []) as runtime:
        assert runtime.run() if is_simulated else runtime.nodes


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(extract_commands(*example) for example in iter_examples(page))],
    ids=lambda page: page.name,
)
def test_page_examples_run(page, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    for directory in ("examples", "src_py", "studies"):
        Path(directory).symlink_to(ROOT / directory)
    for language, block in iter_examples(page):
        if file_comment := re.match(r"[#%] ([\w/]+\.(txt|py|yaml|pl|g))\b", block):
            Path(file_comment[1]).parent.mkdir(exist_ok=True)
            Path(file_comment[1]).write_text(block)
        elif language == "python" and block.startswith("import") and "RosEnv" not in block:
            exec(block.replace("learn(2000)", "learn(1)"), {})
        for line in extract_commands(language, block):
            run_command(line)
        if block.startswith("$ ruleshield induce"):
            assert set(block.splitlines()[1:]) <= set("".join(capfd.readouterr()).splitlines())
