"""A rule file on disk, which the user may edit at any time."""

from pathlib import Path

from ruleshield.file_io import read_text, write_bytes
from ruleshield.rules.rewriter import parse_written_checksums, rewrite_learned_rules
from ruleshield.rules.rule_set import RuleSet
from ruleshield.rules.serialization import format_rules, parse_rules


def read_rules(path: Path | str) -> RuleSet:
    """Parse the rule file at ``path``. Nothing in it is executed."""
    return parse_rules(read_text(Path(path)), str(path))


class RuleFile:
    """Detects edits to the file at ``path``, and writes learned rules without overwriting edits."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last_signature: tuple[int, ...] | None = None
        self._valid_text: str | None = None  # None if the file is unread or invalid
        self._written_rules: RuleSet | None = None

    @property
    def written_checksums(self) -> set[str]:
        """The checksums of the learned rules that the file had when ruleshield wrote it."""
        return parse_written_checksums(self._valid_text or "")

    def poll(self) -> RuleSet | None:
        """Return the file's rules if it has changed since the last poll or write, and else None.

        Raises:
            RuleshieldError: The file is invalid or missing. Each such change raises once.
        """
        signature = self._read_signature()
        if signature == self._last_signature:
            return None
        self._last_signature = signature
        self._written_rules = None
        self._valid_text = None
        text = read_text(self.path)
        rules = parse_rules(text, str(self.path))
        self._valid_text = text
        return rules

    def reject_edit(self) -> None:
        """Treat the edit that ``poll`` last returned as invalid, so that it is not overwritten."""
        self._valid_text = None

    def write(self, rules: RuleSet) -> bool:
        """Store the learned ``rules``. Return False if the file has an invalid or unpolled edit."""
        signature = self._read_signature()
        file_exists = bool(signature)
        is_unchanged = signature == self._last_signature
        if is_unchanged and rules == self._written_rules:
            return True
        if file_exists and (not is_unchanged or self._valid_text is None):
            return False
        if self._valid_text is None:
            text = format_rules(rules)
        else:
            text = rewrite_learned_rules(self._valid_text, rules)
        if not file_exists or text != self._valid_text:
            is_written = write_bytes(
                self.path, text.encode(), only_if=lambda: self._read_signature() == signature
            )
            if not is_written:
                return False
            self._valid_text = text
            self._last_signature = self._read_signature()
        self._written_rules = rules
        return True

    def _read_signature(self) -> tuple[int, ...]:
        """Return metadata that changes with every edit, or ``()`` if the file is missing."""
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
