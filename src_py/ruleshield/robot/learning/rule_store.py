"""The files from which a robot's rules come: the user's, and those of learned rules."""

from functools import reduce
from pathlib import Path

from ruleshield.errors import RuleshieldError
from ruleshield.file_io import wait_for_directory_lock
from ruleshield.robot.rules import check_robot_rules, combine_rules
from ruleshield.rules.rule_file import RuleFile
from ruleshield.rules.rule_set import RuleSet


def get_learned_rules_path(user_rules_path: Path) -> Path:
    """Return the path of the rules that are learned in addition to ``user_rules_path``."""
    return user_rules_path.with_name(f"{user_rules_path.stem}.learned.pl")


class RuleStore:
    """Merges several rule files, reloads them when they change, and stores new rules.

    Args:
        user_rules_path: The user's file. It must exist, and is never written.
        learned_rules_path: The file to which new rules are written.
        read_only_paths: Other files of learned rules, which stay in force.

    Attributes:
        rules: The rules of all files, as of the last time that they were all valid.
        storage_error: Why some of ``rules`` are not yet in a file; empty if all are.
    """

    def __init__(
        self, user_rules_path: Path, learned_rules_path: Path, *read_only_paths: Path
    ) -> None:
        if user_rules_path.resolve() == learned_rules_path.resolve():
            raise RuleshieldError(f"learned_rules must differ from rules, got {user_rules_path}")
        self.rules: RuleSet | None = None
        self.storage_error = ""
        self._user_file, self._learned_file = (
            RuleFile(user_rules_path),
            RuleFile(learned_rules_path),
        )
        self._files = [self._user_file, *map(RuleFile, read_only_paths), self._learned_file]
        self._loaded_rules: dict[Path, RuleSet] = {}
        self._load_errors: dict[Path, str] = {}
        self._merge_error = ""
        self._unstored_rules: list[RuleSet] = []

    @property
    def error(self) -> str:
        """Why the current contents of the files are not in force; empty if they are."""
        return "; ".join(filter(None, (*self._load_errors.values(), self._merge_error)))

    def poll_files(self) -> None:
        """Reload each file that has changed, and retry a write that has failed."""
        reloaded = [self._reload_file(file) for file in self._files]
        if any(reloaded):
            self._merge_rules()
        if self._unstored_rules:
            self._store_new_rules()

    def add_rules(self, rules: RuleSet) -> None:
        """Enforce those of ``rules`` that are new, and store them as soon as that is possible."""
        self.poll_files()
        known_texts = {rule.text for rule in self.rules.rules} if self.rules else set()
        new_rules = tuple(rule for rule in rules.rules if rule.text not in known_texts)
        self._unstored_rules.append(RuleSet(rules.language, new_rules))
        self._merge_rules()
        self._store_new_rules()

    def _store_new_rules(self) -> None:
        file = self._learned_file
        try:
            with wait_for_directory_lock(file.path.parent):  # shields can share one file
                if self._reload_file(file):
                    self._merge_rules()
                no_rules = RuleSet(self._unstored_rules[0].language)
                stored_rules = self._loaded_rules.get(file.path, no_rules)
                rules = reduce(combine_rules, self._unstored_rules, stored_rules)
                if not file.write(rules):
                    raise RuleshieldError(f"{file.path} is invalid, or is being edited")
        except RuleshieldError as error:
            self.storage_error = str(error)
            return
        self._loaded_rules[file.path] = rules
        self._load_errors.pop(file.path, None)
        self._unstored_rules, self.storage_error = [], ""

    def _reload_file(self, file: RuleFile) -> bool:
        """Return whether ``file`` has new valid rules, or no longer has an error."""
        path = file.path
        is_optional = file is not self._user_file and path not in self._loaded_rules
        if is_optional and not path.exists():
            return bool(self._load_errors.pop(path, None))
        try:
            rules = file.poll()
            if rules is None:
                return False
            self._loaded_rules[path] = check_robot_rules(rules, path)
        except RuleshieldError as error:
            file.reject_edit()
            self._load_errors[path] = str(error)
            return False
        self._load_errors.pop(path, None)
        return True

    def _merge_rules(self) -> None:
        """Recompute ``rules``. They stay None until every file has been valid once."""
        if self._load_errors and not self.rules:
            return
        paths = [file.path for file in self._files if file.path in self._loaded_rules]
        additions = [(path, self._loaded_rules[path]) for path in paths[1:]]
        additions += [(self._learned_file.path, rules) for rules in self._unstored_rules]
        merged = self._loaded_rules[paths[0]]
        for path, rules in additions:
            try:
                merged = combine_rules(merged, rules)
            except RuleshieldError as error:
                self._merge_error = f"{path}: {error}"
                return
        self.rules, self._merge_error = merged, ""
