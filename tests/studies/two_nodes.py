"""Run a command with a Ray cluster of two nodes, neither of which can read STUDY_DIRECTORY.

Usage: two_nodes.py STUDY_DIRECTORY CONTROL_DIRECTORY COMMAND..., in new network, mount and process
namespaces. It kills the worker that hangs on level 10001. It then kills the worker that hangs on
level 10002, together with its node unless that is the head node.
"""

import fcntl
import os
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

from helpers.commands import wait_until
from helpers.study_samples import read_hanging_worker_pids

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def start_node(hidden_directory, *options):
    ray_command = ["ray", "start", "--num-cpus=1", "--object-store-memory=100000000", *options]
    mount_script = 'mount -t tmpfs none "$0" && exec "$@"'
    command = ["unshare", "--mount", "sh", "-c", mount_script, hidden_directory, *ray_command]
    subprocess.run(command, check=True, cwd="/")


def wait_for_hanging_worker(study, control_directory, level):
    """Return the ids of the worker that hangs on ``level`` and of its raylet."""
    wait_until(
        lambda: read_hanging_worker_pids(control_directory, level) or study.poll() is not None, 150
    )
    return read_hanging_worker_pids(control_directory, level)


def main(study_directory, control_directory, *command):
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sh14x", b"lo", IFF_UP))
    subprocess.run(["mount", "-t", "tmpfs", "none", "/dev/shm"], check=True)
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    start_node(study_directory, "--head", "--port=6379", "--include-dashboard=false")
    start_node(study_directory, "--address=127.0.0.1:6379", "--resources", '{"second": 1}')
    with subprocess.Popen(command, cwd=study_directory) as study:
        for level in (10001, 10002):
            worker_pid, raylet_pid = wait_for_hanging_worker(study, Path(control_directory), level)
            if level == 10002 and b"second" in Path(f"/proc/{raylet_pid}/cmdline").read_bytes():
                os.kill(raylet_pid, signal.SIGKILL)
            os.kill(worker_pid, signal.SIGKILL)
    sys.exit(study.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
