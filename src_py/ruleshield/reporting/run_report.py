"""The ``report.html`` of a training run."""

from base64 import b64encode
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from markupsafe import Markup

from ruleshield.agents.base import Agent
from ruleshield.envs.domain import Domain
from ruleshield.envs.perception_env import Level
from ruleshield.reporting.charts import Series, compute_moving_average, draw_line_chart
from ruleshield.reporting.html_page import render_template
from ruleshield.reporting.polar_plot import build_polar_plot
from ruleshield.reporting.video import record_episode_gif

_SMOOTHING_WINDOW_EPISODES = 20
_MAX_PLOTTED_RULES = 60

#: The contents of a run's ``summary.json``, and its episodes. Each episode has the attributes
#: ``step``, ``reward`` and ``failures``.
RunHistory = tuple[dict[str, Any], Sequence[Any]]


def render_run_report(
    histories: Sequence[RunHistory],
    *,
    agent: Agent,
    domain: Domain,
    level: Level,
    novelty_step: int,
    section_template: str,
    section_values: Any,
) -> str:
    """Return a page with the learning curves of all runs, and the rules of the first.

    Args:
        histories: The reported run, followed by any runs to compare it with.
        agent: The reported run's agent. On a simulated domain, one of its episodes is recorded.
        domain: The reported run's domain.
        level: The reported run's last level.
        novelty_step: The step at which ``level`` began. Marked if the level has a novelty.
        section_template: The template of the agent-specific section, or "" for none.
        section_values: The value of ``added`` in ``section_template``.
    """
    summaries = [summary for summary, _ in histories]
    rule_set = agent.adaptive_shield.rules
    markers = {level.novelty: novelty_step} if level.novelty else {}
    gif = None
    if domain.simulated:  # writing a report must never move a real robot
        gif = record_episode_gif(agent, domain, level, summaries[0]["seed"])
    plotted_rules = rule_set.rules[:_MAX_PLOTTED_RULES]
    return render_template(
        "run.html",
        summaries=summaries,
        charts=_draw_learning_curves(histories, markers),
        polar_plots=[build_polar_plot(rule, rule_set.language) for rule in plotted_rules],
        omitted_rule_count=len(rule_set.rules) - len(plotted_rules),
        bands=rule_set.language.vocabulary.sorts["band"],
        section=section_template,
        added=section_values,
        gif_base64=gif and b64encode(gif).decode(),
    )


def _draw_learning_curves(histories: Sequence[RunHistory], markers: dict[str, int]) -> list[Markup]:
    """Draw the smoothed return and the cumulative failure count of each run."""
    returns: dict[str, Series] = {}
    failure_counts: dict[str, Series] = {}
    for summary, episodes in histories:
        agent_name = summary["agent"]
        steps = [episode.step for episode in episodes]
        rewards = [episode.reward for episode in episodes]
        cumulative_failures = list(accumulate(episode.failures for episode in episodes))
        returns[agent_name] = steps, compute_moving_average(rewards, _SMOOTHING_WINDOW_EPISODES)
        failure_counts[agent_name] = steps, cumulative_failures
    return_label = f"return (mean of {_SMOOTHING_WINDOW_EPISODES} episodes)"
    return [
        draw_line_chart(returns, "step", return_label, markers),
        draw_line_chart(failure_counts, "step", "failures so far", markers),
    ]
