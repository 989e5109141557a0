import os
import signal
import socket
import time
from contextlib import closing

import pytest

from ruleshield.errors import RuleshieldError
from ruleshield.studies.executors import LocalExecutor

pytestmark = pytest.mark.slow

KILL_DURING_REPLY = b"""
import os, signal
from multiprocessing.connection import Connection

def send_half(self, data):
    os.write(self.fileno(), data[: len(data) // 2])
    os.kill(os.getpid(), signal.SIGKILL)

Connection._send = send_half
"""
GET_PID = "__import__('os').getpid()"
SLEEP = "__import__('time').sleep(100)"


def get_worker_pid(executor):
    return executor.submit(eval, GET_PID, {}).result()


def test_local_executor_replaces_worker_killed_during_reply():
    with closing(LocalExecutor(1)) as executor:
        first_pid = get_worker_pid(executor)
        assert get_worker_pid(executor) == first_pid
        with pytest.raises(RuleshieldError, match="status -9"):
            executor.submit(exec, KILL_DURING_REPLY, {}).result()
        second_pid = get_worker_pid(executor)
        assert second_pid != first_pid
    with pytest.raises(ProcessLookupError):
        os.kill(second_pid, 0)


def test_local_executor_isolates_killed_worker():
    with closing(LocalExecutor(2)) as executor:
        first_pid = get_worker_pid(executor)
        killed_call = executor.submit(eval, SLEEP, {})
        second_pid = get_worker_pid(executor)
        surviving_call = executor.submit(eval, f"__import__('time').sleep(0.5) or {GET_PID}", {})
        os.kill(first_pid, signal.SIGKILL)
        assert "status -9" in str(killed_call.exception())
        assert surviving_call.result() == second_pid


def test_local_executor_close_kills_busy_worker():
    with closing(LocalExecutor(1)) as executor:
        pid = get_worker_pid(executor)
        executor.submit(eval, SLEEP, {})
        start_time = time.monotonic()
    assert time.monotonic() - start_time < 30
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_ray_executor_rejects_bad_address(tmp_path, get_study_error):
    with socket.socket() as unconnectable_socket:  # bound, but not listening
        unconnectable_socket.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*unconnectable_socket.getsockname())
        message = get_study_error("frozenlake", "--ray", address, "--out", tmp_path)
        assert "no Ray cluster" in message
    assert "HOST:PORT" in get_study_error("frozenlake", "--ray=head", "--out", tmp_path)
