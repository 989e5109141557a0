"""Report the events and the progress of a training run."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import fmean

from ruleshield.training.trainer import Trainer

logger = logging.getLogger(__name__)

RETURN_WINDOW = 20  # episodes in the reported mean return


class ProgressLogger:
    """Logs each event of ``trainer`` that occurs after construction, once, at level INFO.

    Args:
        trainer: The trainer to observe.
        total_steps: The step count at which the run ends.
    """

    def __init__(self, trainer: Trainer, total_steps: int) -> None:
        self._trainer = trainer
        self._agent = trainer.agent
        self._total_steps = total_steps
        self._logged_rules = self._agent.adaptive_shield.rules
        self._logged_novelty_count = len(self._agent.progress.novelties)
        self._was_recovered = trainer.metrics.recovered

    def log_start(self, run_name: str) -> None:
        """Log ``run_name``, the first step, and the size of the replay buffer if there is one."""
        message = f"{run_name}: {self._format_step()}"
        if learner := getattr(self._agent, "learner", None):
            message += f"; replay {learner.replay_buffer.nbytes / 1e6:,.1f} MB"
        logger.info(message)

    def log_events(self) -> None:
        """Log new novelties, rule changes and a recovery. Call it after every step."""
        for _, description in self._agent.progress.novelties[self._logged_novelty_count :]:
            self._logged_novelty_count += 1
            self._log_event(f"noticed a novelty: {description}")
        if self._agent.adaptive_shield.rules.version != self._logged_rules.version:
            self._log_rule_changes()
        metrics = self._trainer.metrics
        if metrics.recovered and not self._was_recovered:
            self._log_event(
                f"reaches the goal reliably after {metrics.episodes_to_recover} episodes"
            )
        self._was_recovered = metrics.recovered

    def log_level_change(self) -> None:
        """Log the level that the trainer has just switched to."""
        self._was_recovered = False
        self._log_event(f"the world changes to {self._trainer.level.novelty}")

    def log_progress(self) -> None:
        """Log the step count and the statistics of the recent episodes, if there are any."""
        if statistics := self._format_statistics():
            logger.info("%s: %s", self._format_step(), statistics)

    @contextmanager
    def open_progress_bar(self) -> Iterator[Callable[[], None]]:
        """Show a progress bar on stdout, and yield a function that updates it."""
        from rich.progress import (  # slow to import
            BarColumn,
            MofNCompleteColumn,
            Progress,
            TextColumn,
            TimeRemainingColumn,
        )

        statistics_column = TextColumn("{task.description}")
        columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), statistics_column
        with Progress(*columns, auto_refresh=False, transient=True) as bar:
            task = bar.add_task("", total=self._total_steps, completed=self._agent.progress.steps)

            def update_bar() -> None:
                steps, statistics = self._agent.progress.steps, self._format_statistics()
                bar.update(task, completed=steps, description=statistics, refresh=True)

            yield update_bar

    def _log_rule_changes(self) -> None:
        rules = self._agent.adaptive_shield.rules
        old_texts = dict.fromkeys(rule.text for rule in self._logged_rules.rules)
        new_texts = dict.fromkeys(rule.text for rule in rules.rules)
        for text in old_texts:
            if text not in new_texts:
                self._log_event(f"- {text}")
        for text in new_texts:
            if text not in old_texts:
                self._log_event(f"+ {text}")
        self._logged_rules = rules

    def _log_event(self, message: str) -> None:
        logger.info("step %s: %s", f"{self._agent.progress.steps:,}", message)

    def _format_step(self) -> str:
        return f"step {self._agent.progress.steps:,} of {self._total_steps:,}"

    def _format_statistics(self) -> str:
        episodes = self._trainer.episodes
        if not episodes:
            return ""
        mean_return = fmean(episode.reward for episode in episodes[-RETURN_WINDOW:])
        return (
            f"episode {len(episodes):,}, return {mean_return:.2f}, "
            f"{self._trainer.failures:,} failures so far"
        )
