import subprocess
import sys

import pytest

from ruleshield.bags.storage.metadata import normalize_qos_profiles, read_metadata
from ruleshield.config import read_config
from ruleshield.errors import RuleshieldError
from ruleshield_nodes.graphs.plan import build_launch_plan, find_graph

#: Each section sets a key of its own, and ``last``, which shows the precedence.
PATTERNS = (
    "/shield", "/other/shield", "/**", "/*", "/**/shield", "/*/shield", "/other/*", "/a/**",
    "/shield_2", "a/b/shield",
)  # fmt: skip
NAMESPACES = ("/", "/other", "/a/b")
RCLPY_SCRIPT = """
import sys, rclpy
from ruleshield_nodes.runtime.executor import OPEN_NODE_OPTIONS, get_parameter_overrides
rclpy.init(args=["--ros-args", "--params-file", sys.argv[1]])
for namespace in sys.argv[2:]:
    node = rclpy.create_node("shield", namespace=namespace, **OPEN_NODE_OPTIONS)
    print(sorted(get_parameter_overrides(node).items()))
"""


def build_alias_bomb(collection_template, item_template):
    lines = ["a0: &a0 {x: 1}"]
    for level in range(1, 11):
        aliases = [item_template.format(index=i, alias=f"*a{level - 1}") for i in range(10)]
        lines.append(f"a{level}: &a{level} " + collection_template % ", ".join(aliases))
    return "\n".join(lines) + "\n"


ALIAS_BOMBS = [
    build_alias_bomb("[%s]", "{alias}"),
    build_alias_bomb("{%s}", "k{index}: {alias}"),
    build_alias_bomb("{<<: [%s]}", "{alias}"),
    "masks: &loop [*loop]\n",
]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "metadata.yaml"


@pytest.mark.parametrize("patterns", [PATTERNS, PATTERNS[::-1]])
@pytest.mark.slow
def test_section_selection_matches_rclpy(path, patterns):
    sections = [
        f"{pattern}:\n  ros__parameters:\n    key_{index}: 1\n    nested:\n      last: {index}\n"
        for index, pattern in enumerate(patterns)
    ]
    path.write_text("".join(sections) + "other:\n  shield:\n    ros__parameters:\n      deep: 1\n")
    command = [sys.executable, "-c", RCLPY_SCRIPT, str(path), *NAMESPACES]
    expected = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    actual = [sorted(read_config(path, ["shield"], ns).items()) for ns in NAMESPACES]
    assert list(map(str, actual)) == expected.splitlines()


def test_other_namespace_is_ignored(path):
    path.write_text(
        "/shield: {ros__parameters: {radius: 0.55}}\n"
        "/other/shield: {ros__parameters: {radius: 0.1, report_only: true}}\n"
    )
    assert read_config(path, ["shield"]) == read_config(path) == {"radius": 0.55}
    assert read_config(path, ["shield"], "other") == {"radius": 0.1, "report_only": True}


def test_file_without_matching_section_logs_warning(path, caplog):
    path.write_text("/other/shield: {ros__parameters: {radius: 0.1}}")
    assert read_config(path, ["shield"]) == {}
    assert "no section for /shield" in caplog.text


@pytest.mark.parametrize("text", ALIAS_BOMBS, ids=["list", "mapping", "merge", "recursive"])
def test_alias_expansion_is_bounded(path, text):
    path.write_text(text)
    with pytest.raises(RuleshieldError, match=r"metadata.yaml:\d+: alias"):
        read_config(path)
    with pytest.raises(RuleshieldError, match="is broken"):
        read_metadata(path.parent)
    assert normalize_qos_profiles(text) == ""


def test_ordinary_aliases_are_expanded(path):
    path.write_text(
        "/a: {ros__parameters: &common {radius: &r 0.2}}\n"
        "/shield: {ros__parameters: {<<: *common, padding: *r}}\n"
    )
    assert read_config(path, ["shield"]) == {"radius": 0.2, "padding": 0.2}


@pytest.mark.parametrize(
    ("arguments", "parent_namespace", "common_parameters", "expected_radius"),
    [
        ({}, "", "", "0.55"),
        ({"namespace": "other"}, "", "", "0.1"),
        ({}, "/other", "", "0.1"),
        ({"namespace": "/other"}, "/fleet", "", "0.1"),
        ({}, "", "namespace: other", "0.1"),
        ({"namespace": "third"}, "", "radius: 0.4", "0.4"),
        ({"radius": "0.2"}, "", "", "0.2"),
    ],
)
def test_graph_config_uses_sections_of_its_namespace(
    path, arguments, parent_namespace, common_parameters, expected_radius
):
    path.write_text(
        f"/**: {{ros__parameters: {{{common_parameters}}}}}\n"
        "/shield: {ros__parameters: {radius: 0.55}}\n"
        "/other/shield: {ros__parameters: {radius: 0.1, report_only: true}}\n"
        "/amcl: {ros__parameters: {alpha1: 0.2}}\n"
    )
    graph_plan = build_launch_plan(
        find_graph("shield"), {"config": str(path), **arguments}, parent_namespace
    )
    parameters = graph_plan.nodes[0].parameters
    assert parameters["radius"] == expected_radius
    assert ("report_only" in parameters) == (expected_radius == "0.1")


def test_training_graph_ignores_sections_of_other_nodes(path):
    path.write_text(
        "/policy: {ros__parameters: {steps: 7}}\n"
        "/other/policy: {ros__parameters: {steps: 9}}\n"
        "/shield: {ros__parameters: {radius: 0.55}}\n"
    )
    graph_plan = build_launch_plan(
        find_graph("rdq"), {"config": str(path), "out": str(path.parent / "run")}
    )
    assert dict(graph_plan.nodes)["policy"]["steps"] == "7"
