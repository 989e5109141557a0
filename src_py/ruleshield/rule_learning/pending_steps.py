"""Recent steps whose label is unknown, because a later failure may be attributed to them."""

from typing import NamedTuple

from ruleshield.rule_learning.credit_assignment import CreditStep, find_credit_window_start
from ruleshield.rule_learning.online_learner import Example


class PendingStep(NamedTuple):
    """A step that awaits its label.

    Attributes:
        is_test: The action was forbidden, and was taken to test a rule.
        failure_unavoidable: No action at this step could have prevented a failure.
    """

    example: Example
    is_test: bool
    failure_unavoidable: bool


def label_pending_steps(pending_steps: list[PendingStep], window_length: int) -> list[PendingStep]:
    """Remove the steps whose label is now known from ``pending_steps``, and return them.

    The credit window starts ``window_length`` steps before the point of no return. Earlier steps
    are safe. If the last step failed, the steps in the window are labelled as failures; those where
    the failure was unavoidable are discarded, since they are no evidence about their action.
    """
    credit_steps = [
        CreditStep(index, 0.0, step.failure_unavoidable) for index, step in enumerate(pending_steps)
    ]
    window_start = find_credit_window_start(credit_steps, len(credit_steps), window_length)
    labelled_steps = pending_steps[:window_start]
    del pending_steps[:window_start]
    if pending_steps[-1].example.failed:
        for step in pending_steps:
            if not step.failure_unavoidable:
                labelled_steps.append(step._replace(example=step.example._replace(failed=True)))
        pending_steps.clear()
    return labelled_steps
