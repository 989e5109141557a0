"""The hooks through which a kind of agent adds files and results to a run."""

from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from ruleshield.agents.base import Agent
from ruleshield.envs.domain import Domain
from ruleshield.training.run_config import RunConfig
from ruleshield.training.trainer import Trainer

AgentT = TypeVar("AgentT", bound=Agent)


class RunCallback(Generic[AgentT]):
    """The default hooks, which do nothing. A constructor must not write to ``output_directory``.

    Args:
        output_directory: The run's directory.
        config: The run's settings.
        domain: The run's domain.
        trainer: The run's trainer, whose agent is an ``AgentT``.

    Attributes:
        template: The file name of a section of report.html, or "" for none.
    """

    template = ""

    def __init__(
        self, output_directory: Path, config: RunConfig, domain: Domain, trainer: Trainer
    ) -> None:
        self._output_directory = output_directory
        self._config = config
        self._domain = domain
        self._trainer = trainer
        self._agent = cast(AgentT, trainer.agent)

    def check_inputs(self) -> None:
        """Raise a ``RuleshieldError`` if a new run cannot start. Called before any write."""

    def load_files(self) -> None:
        """Apply a stored run's files to the agent. An invalid one raises a ``RuleshieldError``."""

    def sync(self) -> bool:
        """Synchronise the files and the agent during training. Return whether the agent changed."""
        return False

    def compute_summary(self) -> dict[str, Any]:
        """Return additional entries for summary.json."""
        return {}

    def prepare_report(self) -> dict[str, Any]:
        """Write any final files, and return the values that ``template`` renders."""
        return {}

    def format_summary(self) -> list[str]:
        """Return additional lines for the console summary."""
        return []
