"""``ruleshield bag info``."""

import pytest


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [(b"", "is empty"), (b"hello", "not an MCAP"), (b"version https://git-lfs", "git lfs pull")],
)
def test_invalid_file_is_error(tmp_path, cli, content, expected_message):
    (tmp_path / "a.mcap").write_bytes(content)
    assert expected_message in cli.get_error("info", tmp_path)


def test_info_counts_messages_by_topic(drive_bag, cli):
    info = cli.run_json("info", drive_bag)
    assert info["messages"] == 441
    assert info["topics"] == {
        **dict.fromkeys(("/bump", "/cmd_vel", "/odom", "/scan"), 110),
        "/tf_static": 1,
    }
    assert info["duration"] == pytest.approx(10.94)


def test_info_table_aligns_columns(drive_bag, cli):
    _, stdout, _ = cli.run("info", drive_bag)
    assert stdout.splitlines()[-2:] == [
        "  /scan              110  sensor_msgs/msg/LaserScan",
        "  /tf_static           1  tf2_msgs/msg/TFMessage",
    ]
