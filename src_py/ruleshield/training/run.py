"""A training run and its output files. ROS nodes and the CLI share this code."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from ruleshield.agents.adc.discovery import DiscoverFunction
from ruleshield.config import flatten_settings, write_config
from ruleshield.envs.failure_ambiguity import allow_ambiguous_failure_test
from ruleshield.envs.perception_env import Level, LocalPerceptionEnv, PerceptionEnv
from ruleshield.envs.registry import find_domain
from ruleshield.errors import RuleshieldError
from ruleshield.file_io import read_text, write_text
from ruleshield.rule_learning.adaptive_shield import InduceFunction
from ruleshield.rules.serialization import format_rule_listing, parse_rules
from ruleshield.training import checkpoint, run_directory
from ruleshield.training.agent_factory import build_agent, get_callback_class
from ruleshield.training.generated_files import clear_files, record_checksums
from ruleshield.training.progress_logger import ProgressLogger
from ruleshield.training.rule_file_sync import RuleFileSynchronizer
from ruleshield.training.run_config import RunConfig
from ruleshield.training.run_directory import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    EPISODES_FILE,
    REPORT_FILE,
    RULES_FILE,
    SUMMARY_FILE,
    OutputSettings,
)
from ruleshield.training.trainer import EpisodeRecord, Trainer

logger = logging.getLogger(__name__)

FILE_SYNC_INTERVAL_SECONDS = 0.05  # between checks of the files that a user may edit
PROGRESS_LOG_INTERVAL_SECONDS = 2.0
PROGRESS_BAR_INTERVAL_SECONDS = 0.25
CHECKPOINT_INTERVAL_SECONDS = 20.0
#: Each second spent on a checkpoint delays the next one by this many seconds.
CHECKPOINT_BACKOFF_FACTOR = 50


def run_training(
    output: OutputSettings,
    overrides: Mapping[str, Any],
    *,
    env: PerceptionEnv | None = None,
    induce: InduceFunction | None = None,
    discover: DiscoverFunction | None = None,
    interrupted: Callable[[], bool] = lambda: False,
    progress_bar: bool = False,
) -> "Run":
    """Start or resume a run, and train until it is finished or interrupted.

    Args:
        output: The output directory, and whether to resume or overwrite the run in it.
        overrides: Settings that differ from the defaults, by dotted key.
        env: The simulator and the detector. By default they run in this process.
        induce: Induces rules. By default this runs in this process.
        discover: Discovers ADC's concepts. By default this runs in this process.
        interrupted: Called before each step. If it returns True, the run is saved and stops.
        progress_bar: Show a progress bar on stdout instead of logging the progress periodically.

    Raises:
        RuleshieldError: The settings, the input files or the directory are invalid.
    """
    directory = output.path
    config = run_directory.resolve_run_config(output, overrides)
    initial_rules = read_text(Path(output.rules).expanduser()) if output.rules else None
    with allow_ambiguous_failure_test(output.resume):
        run = Run(directory, config, env, induce, discover)
    if initial_rules is not None:
        run.rule_synchronizer.check_rules(parse_rules(initial_rules, output.rules), output.rules)
    if not output.resume:
        run.callback.check_inputs()

    with run_directory.lock_directory(directory):
        # Another process may have written to the directory before this one got the lock.
        run_directory.resolve_run_config(output, overrides)
        if output.resume:
            run.load_state_dict(run_directory.load_run_state(directory))
            excess_steps = run.agent.progress.steps - run.total_steps
            if excess_steps > 0:
                raise RuleshieldError(
                    f"steps={config.steps} is a total, and {directory} has already taken "
                    f"{config.steps + excess_steps:,}"
                )
        else:
            run.initialize_directory(initial_rules)
        run.train_agent(interrupted, progress_bar)
    return run


def open_run(directory: Path | str, domain: str = "") -> "Run":
    """Load a stored run, with any edits of its rule file. Nothing is written.

    Args:
        directory: The run's output directory.
        domain: The run's domain file, if it has one. Stored files never select code to execute.
    """
    state = run_directory.load_run_state(Path(directory))
    config = run_directory.restore_run_config(state["config"], domain)
    if domain and domain != config.domain:
        raise RuleshieldError(f"{directory} is a run on {config.domain}, not on {domain}")
    with allow_ambiguous_failure_test():
        run = Run(Path(directory), config)
    run.load_state_dict(state)
    return run


class Run:
    """A trainer and the files that record it. Construction writes nothing.

    Args:
        output_directory: The directory of the files.
        config: The run's settings.
        env: The simulator and the detector. By default they run in this process.
        induce: Induces rules. By default this runs in this process.
        discover: Discovers ADC's concepts. By default this runs in this process.
    """

    def __init__(
        self,
        output_directory: Path,
        config: RunConfig,
        env: PerceptionEnv | None = None,
        induce: InduceFunction | None = None,
        discover: DiscoverFunction | None = None,
    ) -> None:
        self.output_directory = output_directory
        self.config = config
        self.domain = find_domain(config.domain, config.env)
        env = env or LocalPerceptionEnv(self.domain)
        self.agent = build_agent(config, self.domain, env, induce, discover)
        self.trainer = Trainer(self.agent, env, config.seed, self.domain.random)
        self.rule_synchronizer = RuleFileSynchronizer(output_directory / RULES_FILE, self.agent)
        callback_class = get_callback_class(config)
        self.callback = callback_class(output_directory, config, self.domain, self.trainer)
        self._novelty_step = config.base_steps if config.novelty else 0
        self.total_steps = self._novelty_step + config.steps

    @property
    def is_finished(self) -> bool:
        return self.agent.progress.steps >= self.total_steps

    def initialize_directory(self, initial_rules: str | None) -> None:
        """Remove any earlier run, keeping edited files as backups, and write the first files.

        The old checkpoint is removed last and the new one is written first. So after a kill, the
        directory either can be resumed or contains no run.

        Args:
            initial_rules: The text of a rule file to start from, if any.
        """
        names = reversed((*run_directory.RUN_FILES, *run_directory.AGENT_FILES))
        for path, backup_path in clear_files(self.output_directory, names):
            logger.info("%s may hold your edits, so it was moved to %s", path, backup_path)
        if initial_rules is None:
            self._save_checkpoint(is_final=False)
            self.rule_synchronizer.write_learned_rules()
            record_checksums(self.output_directory, RULES_FILE)
        else:
            self.agent.apply_rule_edit(parse_rules(initial_rules, RULES_FILE))
            self._save_checkpoint(is_final=False)
            write_text(self.output_directory / RULES_FILE, initial_rules)
            self.rule_synchronizer.load_file()
            self.rule_synchronizer.write_learned_rules()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the checkpoint ``state``, and apply any later edits of the run's files."""
        self.trainer.load_state_dict(state["training"], can_replay=self.domain.simulated)
        self.rule_synchronizer.load_file(after_crash=not state["closed"])
        self.callback.load_files()
        self._refresh_observation()

    def train_agent(self, interrupted: Callable[[], bool], progress_bar: bool = False) -> None:
        """Train, and then write every file. See ``run_training`` for the arguments."""
        config, trainer, progress = self.config, self.trainer, self.agent.progress
        progress_logger = ProgressLogger(trainer, self.total_steps)
        progress_logger.log_start(f"{config.agent} on {config.domain}")
        self._save_files(is_final=False)
        write_config(self.output_directory / CONFIG_FILE, flatten_settings(config))
        record_checksums(self.output_directory, CONFIG_FILE)

        display: Any = nullcontext(progress_logger.log_progress)
        progress_interval = PROGRESS_LOG_INTERVAL_SECONDS
        if progress_bar:
            display = progress_logger.open_progress_bar()
            progress_interval = PROGRESS_BAR_INTERVAL_SECONDS

        sync_time = progress_time = checkpoint_time = time.monotonic()
        with display as show_progress:
            while not self.is_finished and not interrupted():
                if progress.steps >= self._novelty_step and trainer.level.novelty != config.novelty:
                    trainer.set_level(Level(config.novelty, config.seed))
                    progress_logger.log_level_change()
                trainer.step()
                progress_logger.log_events()

                now = time.monotonic()
                if now - sync_time > FILE_SYNC_INTERVAL_SECONDS:
                    sync_time = now
                    self._sync_files()
                if now - progress_time > progress_interval:
                    progress_time = now
                    show_progress()
                if now - checkpoint_time > CHECKPOINT_INTERVAL_SECONDS:
                    self._save_files(is_final=False)
                    end_time = time.monotonic()
                    checkpoint_time = end_time + CHECKPOINT_BACKOFF_FACTOR * (end_time - now)
        self._save_files(is_final=True)
        self.write_report()

    def summary(self) -> dict[str, Any]:
        """Return the content of summary.json. The recovery metrics refer to the last level."""
        config, trainer, progress = self.config, self.trainer, self.agent.progress
        return {
            "domain": config.domain,
            "agent": config.agent,
            "novelty": trainer.level.novelty,
            "seed": config.seed,
            "finished": self.is_finished,
            "steps": progress.steps,
            "episodes": len(trainer.episodes),
            **trainer.metrics.to_dict(),
            "total_failures": trainer.failures,
            "rules": len(self.agent.adaptive_shield.rules.rules),
            **self.callback.compute_summary(),
            "noticed": [{"step": step, "sign": text} for step, text in progress.novelties],
        }

    def format_summary(self) -> str:
        """Return the rules, the totals and the status of the run, for the console."""
        status = "Finished" if self.is_finished else "Stopped; resume it to continue"
        lines = [
            f"{self.agent.progress.steps:,} steps, {len(self.trainer.episodes):,} episodes, "
            f"{self.trainer.failures:,} failures. {status}."
        ]
        if not self.rule_synchronizer.is_stored:
            lines.append(f"{RULES_FILE} is broken, so it lacks these rules. Fix it, and resume.")
        if not (self.domain.vocabulary.classes or self.domain.vocabulary.own):
            lines.append(f"{self.domain.name} has no detector and too many numbers for rules.")
        lines += self.callback.format_summary()
        lines.append(f"Report: {self.output_directory / REPORT_FILE}")
        return format_rule_listing(self.agent.adaptive_shield.rules) + "\n".join(lines)

    def write_report(self, *other_runs: "Run") -> None:
        """Write report.html, with the learning curves of ``other_runs`` for comparison."""
        from ruleshield.reporting.run_report import render_run_report  # imports matplotlib

        page = render_run_report(
            [(run.summary(), run.trainer.episodes) for run in (self, *other_runs)],
            agent=self.agent,
            domain=self.domain,
            level=self.trainer.level,
            novelty_step=self.config.base_steps,
            section_template=self.callback.template,
            section_values=self.callback.prepare_report(),
        )
        write_text(self.output_directory / REPORT_FILE, page)
        record_checksums(self.output_directory, REPORT_FILE)

    def _sync_files(self) -> None:
        has_rule_edit = self.rule_synchronizer.apply_pending_edit()
        has_callback_edit = self.callback.sync()
        if has_rule_edit or has_callback_edit:
            self._refresh_observation()
        self.rule_synchronizer.write_learned_rules()

    def _refresh_observation(self) -> None:
        """Recompute the agent's view of the current percept, after an edit."""
        if self.trainer.percept is not None:
            self.agent.resume_episode(self.trainer.percept)

    def _save_files(self, is_final: bool) -> None:
        directory, episodes = self.output_directory, self.trainer.episodes
        self._sync_files()
        self._save_checkpoint(is_final)
        run_directory.write_csv(directory / EPISODES_FILE, EpisodeRecord._fields, episodes)
        run_directory.write_summary(directory / SUMMARY_FILE, self.summary())
        record_checksums(directory, EPISODES_FILE, SUMMARY_FILE)

    def _save_checkpoint(self, is_final: bool) -> None:
        """Write the checkpoint. If the latest one is not final, the process crashed after it."""
        state = {
            "config": flatten_settings(self.config),
            "training": self.trainer.state_dict(),
            "closed": is_final,
        }
        checkpoint.save_checkpoint(self.output_directory / CHECKPOINT_FILE, state)
