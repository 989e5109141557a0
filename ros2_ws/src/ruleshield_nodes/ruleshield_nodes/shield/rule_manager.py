"""Load, learn and save the shield's rules on a worker thread, so that commands are not delayed."""

import os
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue

from rclpy.node import Node

from ruleshield.robot.learning.rule_store import RuleStore, get_learned_rules_path
from ruleshield.robot.lessons import RobotRuleLearner
from ruleshield.robot.rules import SHIPPED_RULES_PATH, Rulebook
from ruleshield.robot.settings import ShieldNodeSettings
from ruleshield.robot.trail import Incident
from ruleshield.scene.relations import Relations
from ruleshield_interfaces.msg import Experience, RuleSet
from ruleshield_nodes.conversions.messages import (
    example_to_message,
    message_to_rules,
    rules_to_message,
)

_POLL_PERIOD = 0.2  # seconds between checks of the rule files
_INDUCTION_TIMEOUT = 20.0  # seconds


def get_rule_paths(node: Node, settings: ShieldNodeSettings) -> tuple[Path, ...]:
    """Return the paths of the user's rules, of the learned rules and of any earlier learned rules.

    Earlier rules are those that ``node`` saved in ``$ROS_HOME`` before ``settings.rules`` was set.
    """
    user_path = Path(settings.rules).expanduser() if settings.rules else SHIPPED_RULES_PATH
    if settings.learned_rules:
        return user_path, Path(settings.learned_rules).expanduser()
    ros_home = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser()
    node_name = node.get_fully_qualified_name().removeprefix("/")
    default_learned_path = ros_home / "ruleshield" / f"{node_name}.learned.pl"
    if user_path.resolve() == SHIPPED_RULES_PATH.resolve():
        return user_path, default_learned_path
    earlier_paths = [default_learned_path] if default_learned_path.exists() else []
    return user_path, get_learned_rules_path(user_path), *earlier_paths


class RuleManager:
    """Reloads the rule files when they change, and is the client of ``rule_induction``.

    Attributes:
        paths: The rule files; see ``get_rule_paths``.
        rulebook: The latest valid rules, or None if none have been loaded.
        load_error: Why the current files cannot be loaded; empty if they can.
    """

    def __init__(self, node: Node, settings: ShieldNodeSettings) -> None:
        self.paths = get_rule_paths(node, settings)
        self.rulebook: Rulebook | None = None
        self.load_error = ""
        self._logger = node.get_logger()
        self._store = RuleStore(*self.paths)
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()  # None stops the worker
        self._learner = RobotRuleLearner()
        # Ids start at the time in microseconds, so that a restarted shield does not reuse one.
        self._request_id = self._response_id = time.time_ns() // 1000
        self._request_time = 0.0
        self._request_publisher = node.create_publisher(Experience, "experience", 1)
        node.create_subscription(RuleSet, "rules", self._on_response, 2)
        self._reload_rules()
        self._worker = threading.Thread(target=self._run_jobs, daemon=True)
        self._worker.start()

    @property
    def is_learning(self) -> bool:
        """Whether an induction request is pending and has not timed out."""
        is_pending = self._response_id != self._request_id
        return is_pending and time.monotonic() - self._request_time < _INDUCTION_TIMEOUT

    def find_problems(self) -> list[str]:
        """Return the errors in loading or saving rules that do not stop the robot."""
        problems = []
        if self.load_error and self.rulebook:
            problems.append(f"the previous rules remain active: {self.load_error}")
        if storage_error := self._store.storage_error:
            problems.append(f"the new rules are active, but not yet saved: {storage_error}")
        return problems

    def request_induction(self, incident: Incident, safe_relations: list[Relations]) -> None:
        """Send ``incident`` and earlier unexplained ones to ``rule_induction``, without blocking.

        Args:
            safe_relations: The relations of commands that caused no failure.
        """
        if not self._request_publisher.get_subscription_count():
            self._logger.warning("no rule_induction node is subscribed, so no rule is learned")
            return
        self._request_time = time.monotonic()
        self._request_id += 1
        self._jobs.put(partial(self._send_request, self._request_id, incident, safe_relations))

    def close(self) -> None:
        """Retry saving any unsaved rules, log them if that fails, and stop the worker."""
        self._jobs.put(self._reload_rules)
        self._jobs.put(None)
        self._worker.join()
        if storage_error := self._store.storage_error:
            self._logger.error(f"learned rules are lost; copy them from this log: {storage_error}")

    def _on_response(self, response: RuleSet) -> None:
        is_pending = self._response_id != self._request_id
        if is_pending and response.episode == self._request_id:
            self._jobs.put(partial(self._apply_response, response))

    def _run_jobs(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=_POLL_PERIOD)
            except Empty:
                job = self._reload_rules
            if job is None:
                return
            try:
                job()
            except Exception as error:
                self._logger.error(f"cannot update the rules: {error!r}", throttle_duration_sec=5.0)

    def _reload_rules(self) -> None:
        self._store.poll_files()
        rules = self._store.rules
        if rules and (self.rulebook is None or rules is not self.rulebook.rules):
            self.rulebook = Rulebook(rules)
        self.load_error = self._store.error

    def _send_request(
        self, request_id: int, incident: Incident, safe_relations: list[Relations]
    ) -> None:
        assert self.rulebook
        active_rules = self.rulebook.rules
        rules, examples = self._learner.build_examples(active_rules, incident, safe_relations)
        request = Experience(
            id=request_id,
            rules=rules_to_message(rules, episode=request_id, step=0),  # the response echoes these
            fresh=True,
            examples=[example_to_message(example) for example in examples],
        )
        self._request_publisher.publish(request)

    def _apply_response(self, response: RuleSet) -> None:
        assert self.rulebook
        active_rules = self.rulebook.rules
        merged_rules = self._learner.merge_rules(active_rules, message_to_rules(response))
        new_rules = merged_rules.rules[len(active_rules.rules) :]
        if new_rules:
            self._store.add_rules(merged_rules)
        self._reload_rules()
        self._response_id = response.episode
        summary = "\n".join(f"learned {rule.text}" for rule in new_rules)
        self._logger.info(summary or "no new rule was learned")
