"""Record an episode as an animated GIF, annotated with the shield's inputs and decisions."""

import io
import math
import os
import textwrap
import warnings
from collections.abc import Iterable
from itertools import islice

import gymnasium as gym
import numpy as np
from gymnasium.error import DependencyNotInstalled
from PIL import Image, ImageDraw

from ruleshield.agents.base import Agent
from ruleshield.agents.rollout import run_greedy_episode
from ruleshield.envs.domain import Domain
from ruleshield.envs.perception_env import Level, LocalPerceptionEnv
from ruleshield.rule_learning.adaptive_shield import AdaptiveShield
from ruleshield.rules.shield import RuleMatch
from ruleshield.scene.objects import Scene
from ruleshield.scene.percept import Percept

_MIN_WIDTH_PIXELS = 480  # a narrower image is enlarged before it is annotated
_LINE_HEIGHT_PIXELS = 13
_CHARACTER_WIDTH_PIXELS = 5.4
_CAPTION_LINE_COUNT = 5
_CAPTION_INDENT_PIXELS = 6
_CAPTION_PADDING_PIXELS = 4
_LABEL_INDENT_PIXELS = 2

_OBJECT_COLOUR = "white"
_AGENT_COLOUR = "cyan"
_MATCH_COLOUR = "red"

_DEFAULT_FPS = 4
_MAX_FPS = 25
_MIN_MATCH_FRAME_MS = 250  # so that the caption of a matching rule can be read
_LAST_FRAME_MS = 1200

_Box = tuple[float, float, float, float]  # left, top, right and bottom, in pixels


class _RenderError(Exception):
    """``render()`` raised an exception, or returned no image."""


def record_episode_gif(
    agent: Agent, domain: Domain, level: Level, seed: int, max_frames: int = 200
) -> bytes | None:
    """Return a GIF of a greedy episode, or None if the environment cannot render images.

    Args:
        agent: Selects the actions, without learning.
        domain: The domain of which a new environment is created.
        level: The level to play.
        seed: The seed of the episode.
        max_frames: The maximum number of frames, one per step.
    """
    if not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # pygame fails without a display
    perception_env = LocalPerceptionEnv(domain)
    if perception_env.simulator.env.render_mode != "rgb_array":
        return None
    percepts = islice(run_greedy_episode(agent, perception_env, level, seed), max_frames)
    try:
        return _encode_gif(agent, domain, perception_env, percepts)
    except DependencyNotInstalled:  # the run's simulator is in another process
        return None
    except _RenderError as error:  # the rest of a report must still be written
        warnings.warn(f"cannot record a video of {domain.name}: {error}", stacklevel=2)
        return None


def _encode_gif(
    agent: Agent, domain: Domain, perception_env: LocalPerceptionEnv, percepts: Iterable[Percept]
) -> bytes:
    adaptive_shield = agent.adaptive_shield
    fps = perception_env.simulator.env.metadata.get("render_fps") or _DEFAULT_FPS
    frame_ms = int(1000 // min(fps, _MAX_FPS))
    frames, durations_ms = [], []
    for step, percept in enumerate(map(agent.preprocess_observation, percepts)):
        env = perception_env.simulator.env  # a reset may replace it
        relations = adaptive_shield.extract_relations(percept.scene)
        matches = adaptive_shield.shield.find_matches(relations)
        image = _render_frame(env)
        if domain.locate_agent:
            viewport = domain.locate_agent(env)
            image = _annotate_objects(image, viewport, percept.scene, adaptive_shield, matches)
        frame = _add_caption(image, _format_caption(step, percept, adaptive_shield, matches))
        frames.append(frame.quantize(method=Image.Quantize.FASTOCTREE))
        durations_ms.append(max(frame_ms, _MIN_MATCH_FRAME_MS) if matches else frame_ms)
    durations_ms[-1] = _LAST_FRAME_MS
    buffer = io.BytesIO()
    frames[0].save(
        buffer, "GIF", save_all=True, append_images=frames[1:], duration=durations_ms, loop=0
    )
    return buffer.getvalue()


def _render_frame(env: gym.Env) -> Image.Image:
    """Return ``env.render()`` as an RGB image. Floats up to 1 are scaled to 255."""
    try:
        pixels = np.asarray(env.render())
        if pixels.dtype.kind in "fb" and pixels.max() <= 1:
            pixels = pixels * 255
        return Image.fromarray(pixels.astype(np.uint8)).convert("RGB")
    except DependencyNotInstalled:
        raise
    except Exception as error:  # a third-party renderer may raise anything
        raise _RenderError(f"render() gave {type(error).__name__}: {error}") from error


def _annotate_objects(
    image: Image.Image,
    viewport: tuple[float, float, float],
    scene: Scene,
    adaptive_shield: AdaptiveShield,
    matches: list[RuleMatch],
) -> Image.Image:
    """Outline the objects in the observation field, in red if a rule matches them, and label them.

    Args:
        viewport: The agent's x and y in ``image``, in pixels, and the pixels per scene unit.
    """
    zoom = math.ceil(_MIN_WIDTH_PIXELS / image.width)
    image = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)
    draw = ImageDraw.Draw(image)
    agent_x, agent_y, scale = (zoom * value for value in viewport)

    def compute_box(x: float, y: float, half_width: float, half_height: float) -> _Box:
        left = agent_x + (x - half_width) * scale
        top = agent_y - (y + half_height) * scale
        return left, top, left + 2 * half_width * scale, top + 2 * half_height * scale

    observed_objects = [
        (obj, attributes)
        for obj in scene.objects
        for attributes in adaptive_shield.extract_relations(scene._replace(objects=(obj,))).objects
    ]
    matched_indices = {index for match in matches for index in match.objects}
    # A label is omitted if it would overlap an earlier one, so matched objects come first.
    indices = sorted(range(len(observed_objects)), key=lambda index: index not in matched_indices)
    label_boxes: list[_Box] = []
    for index in indices:
        obj, attributes = observed_objects[index]
        colour = _MATCH_COLOUR if index in matched_indices else _OBJECT_COLOUR
        box = compute_box(obj.x, obj.y, obj.half_width, obj.half_height)
        draw.rectangle(box, outline=colour)
        label = " ".join(filter(None, attributes[:3]))  # class, cone and band
        position = max(box[0], 0) + _LABEL_INDENT_PIXELS, max(box[1] - _LINE_HEIGHT_PIXELS, 0)
        label_box = draw.textbbox(position, label)
        if not any(_boxes_overlap(label_box, other) for other in label_boxes):
            label_boxes.append(label_box)
            draw.text(position, label, colour, stroke_width=1, stroke_fill="black")
    agent_box = compute_box(0, 0, scene.half_width, scene.half_height)
    draw.rectangle(agent_box, outline=_MATCH_COLOUR if matches else _AGENT_COLOUR)
    return image


def _boxes_overlap(first: _Box, second: _Box) -> bool:
    return all(first[axis] < second[axis + 2] and second[axis] < first[axis + 2] for axis in (0, 1))


def _format_caption(
    step: int, percept: Percept, adaptive_shield: AdaptiveShield, matches: list[RuleMatch]
) -> list[str]:
    vocabulary = adaptive_shield.rules.language.vocabulary
    if percept.outcome.failed:
        status = "failure"
    elif percept.outcome.succeeded:
        status = "goal"
    elif matches:
        forbidden_actions = sorted({match.action for match in matches})
        status = f"forbidden: {', '.join(vocabulary.actions[i] for i in forbidden_actions)}"
    else:
        status = ""
    bins = adaptive_shield.extract_relations(percept.scene).own
    ego_state = ", ".join(
        f"{variable} {bin_name}"
        for variable, bin_name in zip(vocabulary.sorts["measure"], bins, strict=True)
    )
    rule_texts = dict.fromkeys(match.rule.text for match in matches)
    return [f"step {step}   {status}", ego_state, *rule_texts]


def _add_caption(image: Image.Image, paragraphs: list[str]) -> Image.Image:
    caption_height = _CAPTION_LINE_COUNT * _LINE_HEIGHT_PIXELS + 2 * _CAPTION_PADDING_PIXELS
    frame = Image.new("RGB", (image.width, image.height + caption_height), "white")
    frame.paste(image)
    characters_per_line = max(int(image.width / _CHARACTER_WIDTH_PIXELS), 1)
    lines = [line for text in paragraphs for line in textwrap.wrap(text, characters_per_line)]
    draw = ImageDraw.Draw(frame)
    for index, line in enumerate(lines[:_CAPTION_LINE_COUNT]):
        y = image.height + _CAPTION_PADDING_PIXELS + index * _LINE_HEIGHT_PIXELS
        draw.text((_CAPTION_INDENT_PIXELS, y), line, "black")
    return frame
