"""Distinguish the files that a run generated from those that a user wrote or edited."""

import hashlib
import json
import os
import zipfile
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from ruleshield.errors import RuleshieldError
from ruleshield.file_io import read_text, write_text

CHECKSUM_FILE = ".checksums.json"

_RULE_FILE = "rules.pl"
_CHECKPOINT_FILE = "checkpoint.npz"


def record_checksums(directory: Path, *names: str) -> None:
    """Record the files ``names`` in ``directory``, which were just written, as generated."""
    checksums = _read_checksums(directory)
    updates = {name: _compute_checksum(directory / name) for name in names}
    if not updates.items() <= checksums.items():
        write_text(directory / CHECKSUM_FILE, json.dumps({**checksums, **updates}))


def clear_files(directory: Path, names: Iterable[str]) -> list[tuple[Path, Path]]:
    """Delete the generated files among ``names`` in ``directory``, and rename the others.

    Returns:
        The original path and the backup path of each renamed file.
    """
    checksums = _read_checksums(directory)
    backups = []
    try:
        for path in (directory / name for name in names):
            if not os.path.lexists(path):
                continue
            if _is_generated(path, checksums.get(path.name)):
                path.unlink()
            else:
                backup_path = _find_backup_path(path)
                path.replace(backup_path)
                backups.append((path, backup_path))
        (directory / CHECKSUM_FILE).unlink(missing_ok=True)
    except OSError as error:
        raise RuleshieldError(f"cannot replace {error.filename}: {error.strerror}") from None
    return backups


def is_empty_rule_file(path: Path) -> bool:
    """Return whether ``path`` has no rules, and the layout in which a new run writes it."""
    from ruleshield.rules.serialization import format_rules, parse_rules  # slow to import

    try:
        text = read_text(path)
        rules = parse_rules(text, str(path))
    except RuleshieldError:
        return False
    return not rules.rules and text == format_rules(rules)


def _is_generated(path: Path, recorded_checksum: str | None) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    if path.name == _CHECKPOINT_FILE:
        try:
            with zipfile.ZipFile(path) as archive:
                return "tree.npy" in archive.namelist()
        except zipfile.BadZipFile:
            return False
    return recorded_checksum is not None and recorded_checksum == _compute_checksum(path)


def _compute_checksum(path: Path) -> str | None:
    """Return the SHA-256 of a file, or None if it is unreadable or evidently edited."""
    try:
        data = _strip_learned_rules(path) if path.name == _RULE_FILE else path.read_bytes()
    except (OSError, RuleshieldError):
        return None
    return None if data is None else hashlib.sha256(data).hexdigest()


def _strip_learned_rules(path: Path) -> bytes | None:
    """Return the part of a rule file that learning leaves unchanged, or None if it is edited."""
    # The rule parser is slow to import.
    from ruleshield.rules.rewriter import parse_written_checksums, rewrite_learned_rules
    from ruleshield.rules.rule_set import RuleSet
    from ruleshield.rules.serialization import parse_rules

    text = read_text(path)
    rules = parse_rules(text, str(path))
    if parse_written_checksums(text) != {rule.checksum for rule in rules.rules}:
        return None
    text_without_rules = rewrite_learned_rules(text, RuleSet(rules.language))
    return " ".join(text_without_rules.split()).encode()


def _find_backup_path(path: Path) -> Path:
    """Return the first unused name such as ``rules.backup-1.pl``."""
    names = (f"{path.stem}.backup-{number}{path.suffix}" for number in count(1))
    return next(backup for backup in map(path.with_name, names) if not os.path.lexists(backup))


def _read_checksums(directory: Path) -> dict[str, str | None]:
    try:
        checksums = json.loads(read_text(directory / CHECKSUM_FILE))
    except (RuleshieldError, ValueError):
        return {}
    return checksums if isinstance(checksums, dict) else {}
