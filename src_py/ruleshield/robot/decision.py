"""The outputs of the velocity shield."""

from typing import NamedTuple

from ruleshield.robot.events import Command


class Cause:
    """The values of ``Reason.cause``. The manual describes each."""

    NONE = ""
    RULE = "rule"
    BLIND = "blind"
    STOPPING_DISTANCE = "stopping_distance"
    CONTACT = "contact"
    EVALUATION_BUDGET = "evaluation_budget"
    UNJUDGED_AXIS = "unjudged_axis"
    BAD_COMMAND = "bad_command"
    COMMAND_TIMEOUT = "command_timeout"
    STALE_COMMAND = "stale_command"
    NO_SENSOR = "no_sensor"
    STALE_SENSOR = "stale_sensor"
    BAD_SENSOR = "bad_sensor"
    NO_TRANSFORM = "no_transform"
    NO_RULES = "no_rules"
    DISABLED = "disabled"
    INACTIVE = "inactive"
    INTERNAL_ERROR = "internal_error"
    SHUTDOWN = "shutdown"


#: The causes with which the shield slows the robot for a hazard that it has observed.
OBSTACLE_CAUSES = frozenset((Cause.RULE, Cause.STOPPING_DISTANCE))


class Reason(NamedTuple):
    """Why a command was changed.

    Attributes:
        cause: One of the values of ``Cause``.
        detail: An explanation or, for a rule, its text.
        kind: The class of the object that is responsible, if there is one.
        x: Its position ahead of the base, in metres.
        y: Its position to the left.
    """

    cause: str = Cause.NONE
    detail: str = ""
    kind: str = ""
    x: float = 0.0
    y: float = 0.0


#: The reason of a command that is not changed.
PASSED = Reason()


class Decision(NamedTuple):
    """The result for ``command``, the latest that the shield has received.

    Attributes:
        time: When it was made, in nanoseconds.
        allowed: The nearest command that is allowed.
        output: The command to send to the base. It is ``allowed``, except with ``report_only``:
            then it is each command as it arrives, and None between commands.
        rule_version: ``Rulebook.version`` of the enforced rules; 0 if there are none.
    """

    time: int
    command: Command
    allowed: Command
    output: Command | None
    reason: Reason
    rule_version: int
