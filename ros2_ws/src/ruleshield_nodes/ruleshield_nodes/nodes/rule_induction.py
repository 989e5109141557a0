"""The ``rule_induction`` node: runs the online rule learner on each Experience message."""

from typing import Any

from ruleshield.rule_learning.online_learner import InductionSettings, OnlineRuleLearner
from ruleshield_interfaces.msg import Experience, RuleSet
from ruleshield_nodes.conversions.messages import (
    message_to_example,
    message_to_rules,
    rules_to_message,
)
from ruleshield_nodes.lockstep import Responder
from ruleshield_nodes.runtime.executor import read_settings, run_node


class RuleInductionNode(Responder):
    """Responds with the revised rules. Examples accumulate, so request ids must be consecutive."""

    def __init__(self, **options: Any) -> None:
        super().__init__("rule_induction", **options)
        self._learner = OnlineRuleLearner(read_settings(self, InductionSettings()))
        self.serve((Experience, "experience"), (RuleSet, "rules"))

    def identify(self, request: Experience) -> int:
        return request.id

    def answer(self, request: Experience) -> RuleSet | None:
        if not request.fresh and request.id - 1 != self._last_request_id:
            self.get_logger().error(
                f"ignoring the Experience with id {request.id}: earlier examples are missing "
                f"(the previous id was {self._last_request_id})"
            )
            return None
        examples = [message_to_example(example) for example in request.examples]
        rules = self._learner.learn(message_to_rules(request.rules), examples, request.fresh)
        return rules_to_message(rules, request.rules.episode, request.rules.step)


create_node = RuleInductionNode


def main() -> None:
    run_node(create_node)
