"""Start, run and shut down the nodes of one process, and read their parameters."""

import faulthandler
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar, cast

import rclpy
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from ruleshield.config import apply_overrides, format_setting_value, iter_settings
from ruleshield.errors import RuleshieldError
from ruleshield.signals import defer_signals
from ruleshield_nodes.graphs.plan import LOCK_STEP_PARAMETER, RECORDER_TIMEOUT_PARAMETER
from ruleshield_nodes.runtime.log_forwarding import forward_library_logs
from ruleshield_nodes.runtime.recorder_handshake import publish_settings, wait_for_recorder

try:
    from rclpy.experimental import EventsExecutor as Executor  # 16 times the round-trip rate
except ImportError:  # before Jazzy
    Executor = SingleThreadedExecutor

SettingsT = TypeVar("SettingsT")

#: Options of ``Node.__init__`` that make every parameter override visible to ``read_settings``.
OPEN_NODE_OPTIONS: dict[str, Any] = {"automatically_declare_parameters_from_overrides": True}

SPIN_TIMEOUT = 0.05  # seconds

# Prefixes of the parameters that are not keys of a node's settings.
_RESERVED_PARAMETER_PREFIXES = (
    "use_sim_time",
    "start_type_description_service",
    "qos_overrides.",
    RECORDER_TIMEOUT_PARAMETER,
    LOCK_STEP_PARAMETER,
)
_GRACE_PERIOD = 4.0  # seconds; ros2 launch escalates from SIGINT to SIGTERM after 5
_SHUTDOWN_TIMEOUT = 20.0  # seconds for ROS to shut down, after every node's close()
_SIGINT_EXIT_STATUS = 130


class Runtime:
    """The nodes of one process and their executor.

    A node may define these optional methods:

    - ``run_main_loop(runtime)`` replaces the default loop, and spins the executor itself.
    - ``is_needed()`` returns True to keep spinning for a grace period after a signal.
    - ``close()`` is called before ROS shuts down, so it can still publish.

    Args:
        is_interrupted: Returns whether a termination signal has arrived.
    """

    def __init__(self, is_interrupted: Callable[[], bool]) -> None:
        self.is_interrupted = is_interrupted
        self.nodes: list[Any] = []
        self.executor = Executor()

    def add_node(self, node: Node) -> None:
        self.nodes.append(node)
        self.executor.add_node(node)

    def spin_once(self, timeout: float = SPIN_TIMEOUT) -> None:
        """Run the callbacks that are ready, waiting at most ``timeout`` seconds for one."""
        self.executor.spin_once(timeout_sec=timeout)

    def wait_for_recorder(self) -> None:
        """In a recorded graph, wait until the recorder subscribes to each of the nodes' topics.

        A node that creates topics in ``run_main_loop`` must call this again.
        """
        wait_for_recorder(self.nodes, self.is_interrupted)

    def run(self) -> Any:
        """Return the result of a node's ``run_main_loop``. Without one, spin until a signal."""
        for node in self.nodes:
            publish_settings(node)
        self.wait_for_recorder()
        for node in self.nodes:
            if hasattr(node, "run_main_loop"):
                with forward_library_logs(node):
                    return node.run_main_loop(self)
        with forward_library_logs(self.nodes[-1]):
            self._spin_until_interrupted()
        return None

    def _spin_until_interrupted(self) -> None:
        while not self.is_interrupted():
            self.spin_once()
        deadline = time.monotonic() + _GRACE_PERIOD
        responders = [node for node in self.nodes if hasattr(node, "is_needed")]
        while any(node.is_needed() for node in responders) and time.monotonic() < deadline:
            self.spin_once()


@contextmanager
def start_nodes(
    node_factories: Sequence[Callable[[], Node]], ros_args: list[str]
) -> Iterator[Runtime]:
    """Initialize ROS with ``ros_args``, and create a node with each of ``node_factories``.

    Signals are deferred instead of handled by rclpy, so that a node can publish while it closes.
    """
    # Message modules import their code generator (20 MB) if they can, but do not need it.
    sys.modules.setdefault("rosidl_generator_py.generate_py_impl", cast(Any, None))
    with (
        defer_signals() as is_interrupted,
        _open_cleanup_stack_with_timeout() as ros_cleanup,
        ExitStack() as node_cleanup,
    ):
        rclpy.init(args=ros_args, signal_handler_options=SignalHandlerOptions.NO)
        ros_cleanup.callback(rclpy.try_shutdown)
        runtime = Runtime(is_interrupted)
        ros_cleanup.callback(runtime.executor.shutdown)
        for node_factory in node_factories:
            node = _create_node(node_factory)
            ros_cleanup.callback(node.destroy_node)
            runtime.add_node(node)
            ros_cleanup.callback(runtime.executor.remove_node, node)
            if hasattr(node, "close"):
                node_cleanup.callback(node.close)
        yield runtime


@contextmanager
def _open_cleanup_stack_with_timeout() -> Iterator[ExitStack]:
    """Yield an ExitStack that terminates the process if its callbacks exceed the timeout.

    Fast DDS 2.14 can deadlock when a peer exits while its lease is checked. The thread that
    destroys a node then never releases the GIL, so only faulthandler's watchdog thread can run.
    """
    with ExitStack() as stack:
        stack.callback(faulthandler.cancel_dump_traceback_later)
        try:
            yield stack
        finally:
            faulthandler.dump_traceback_later(_SHUTDOWN_TIMEOUT, file=2, exit=True)


def _create_node(node_factory: Callable[[], Node]) -> Node:
    try:
        return node_factory()
    except ValueError as error:
        if "PARAMETER_NOT_SET" not in str(error):
            raise
        raise RuleshieldError(
            'ROS cannot read an empty list; omit that parameter, or write [""] for no topics'
        ) from None


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Exit without a traceback on a RuleshieldError or a KeyboardInterrupt."""
    try:
        yield
    except RuleshieldError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(_SIGINT_EXIT_STATUS)


def run_node(node_factory: Callable[[], Node]) -> None:
    """Run the node from ``node_factory`` as the only one of this process."""
    with exit_on_user_error(), start_nodes([node_factory], sys.argv) as runtime:
        runtime.run()


def get_parameter_overrides(node: Node) -> dict[str, Any]:
    """Return the settings overrides of ``node``, which was created with ``OPEN_NODE_OPTIONS``."""
    parameters: dict[str, Any] = node.get_parameters_by_prefix("")
    return {
        name: parameter.value
        for name, parameter in parameters.items()
        if not name.startswith(_RESERVED_PARAMETER_PREFIXES)
    }


def read_settings(node: Node, defaults: SettingsT) -> SettingsT:
    """Apply the parameters of ``node`` to ``defaults``, and declare the result as parameters."""
    settings = apply_overrides(defaults, get_parameter_overrides(node))
    declare_parameters(node, settings)
    return settings


def declare_parameters(node: Node, settings: Any) -> None:
    """Declare each of ``settings`` as a read-only parameter of ``node``, with its help text."""
    for setting in iter_settings(settings):
        if node.has_parameter(setting.key):
            node.undeclare_parameter(setting.key)
        value = setting.value
        if isinstance(value, tuple):
            value = format_setting_value(value)
        descriptor = ParameterDescriptor(description=setting.help, read_only=True)
        node.declare_parameter(setting.key, value, descriptor, ignore_override=True)
