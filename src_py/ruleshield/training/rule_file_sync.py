"""Synchronise an agent's rules with its rule file, in both directions."""

import logging
from dataclasses import replace
from pathlib import Path

from ruleshield.agents.base import Agent
from ruleshield.errors import RuleshieldError
from ruleshield.rules.compatibility import check_vocabulary_compatible
from ruleshield.rules.conditions import find_unsatisfiable_rules
from ruleshield.rules.rule_file import RuleFile
from ruleshield.rules.rule_set import RuleSet

logger = logging.getLogger(__name__)


class RuleFileSynchronizer:
    """Applies a user's edits of the file at ``path`` to ``agent``, and writes its learned rules.

    Attributes:
        is_stored: The latest ``write_learned_rules`` left the file up to date.
    """

    def __init__(self, path: Path, agent: Agent) -> None:
        self.is_stored = True
        self._file = RuleFile(path)
        self._agent = agent
        self._written_checksums: set[str] = set()  # of every learned rule ever written

    def load_file(self, after_crash: bool = False) -> None:
        """Apply the file to the agent, if it exists.

        Args:
            after_crash: The file may be newer than the checkpoint. Rules learned since then are
                ignored, because repeating the same steps learns them again.

        Raises:
            RuleshieldError: The file is invalid, or the agent cannot enforce it.
        """
        rules = self._file.poll() if self._file.path.exists() else None
        if rules is not None:
            self._apply_rules(rules, self._file.written_checksums if after_crash else set())

    def apply_pending_edit(self) -> bool:
        """Apply the file if it was edited, and return whether it was. An invalid edit is logged."""
        try:
            rules = self._file.poll()
            if rules is None:
                return False
            self._apply_rules(rules, self._written_checksums)
        except RuleshieldError as error:
            self._file.reject_edit()
            logger.info("%s\nThe earlier rules stay in force.", error)
            return False
        logger.info("%s was edited: %d rules", self._file.path, len(rules.rules))
        return True

    def write_learned_rules(self) -> None:
        """Write the agent's learned rules, unless that would overwrite an edit."""
        rules = self._agent.adaptive_shield.rules
        self.is_stored = self._file.write(rules)
        self._written_checksums.update(rule.checksum for rule in rules.rules if not rule.pinned)

    def check_rules(self, rules: RuleSet, source: object) -> None:
        """Raise an error that names ``source`` if the agent cannot enforce ``rules``."""
        adaptive_shield = self._agent.adaptive_shield
        file_vocabulary = rules.language.vocabulary
        agent_vocabulary = adaptive_shield.extract_relations.vocabulary
        check_vocabulary_compatible(file_vocabulary, agent_vocabulary, source)
        settings = adaptive_shield.settings
        if rules.rules and not settings.enabled:
            raise RuleshieldError(
                f"{source}: this agent has no shield (shield.enabled=false) to enforce rules"
            )
        if not settings.motion and file_vocabulary.horizon:
            raise RuleshieldError(
                f"{source}: shield.motion=false requires horizon(0), got "
                f"horizon({file_vocabulary.horizon})"
            )
        half_side = settings.field
        if half_side and file_vocabulary.field != (half_side, half_side):
            raise RuleshieldError(
                f"{source}: shield.field={half_side} requires field({half_side}, {half_side}), got "
                f"field{file_vocabulary.field}"
            )

    def _apply_rules(self, rules: RuleSet, generated_checksums: set[str]) -> None:
        """Apply ``rules``, except those in ``generated_checksums`` that the agent does not have."""
        self.check_rules(rules, self._file.path)
        agent_texts = {rule.checksum: rule.text for rule in self._agent.adaptive_shield.rules.rules}
        stale_checksums = generated_checksums - agent_texts.keys()
        current_rules = tuple(
            rule for rule in rules.rules if rule.pinned or rule.checksum not in stale_checksums
        )
        removed_checksums = self._file.written_checksums - {rule.checksum for rule in rules.rules}
        deleted_texts = {agent_texts[key] for key in removed_checksums & agent_texts.keys()}
        self._agent.apply_rule_edit(replace(rules, rules=current_rules), deleted_texts)
        for message in find_unsatisfiable_rules(rules):
            logger.info(message)
