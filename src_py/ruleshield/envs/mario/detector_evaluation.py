"""Score the pixel detector against the ground truth in RAM."""

from collections import Counter
from collections.abc import Iterable

from ruleshield.envs.mario.detector_training import LabelledFrame
from ruleshield.envs.mario.frame_state import SCREEN_HEIGHT
from ruleshield.envs.mario.pixel_detector import PixelDetector
from ruleshield.envs.mario.ram_detector import read_ram
from ruleshield.envs.mario.scene_builder import build_scene
from ruleshield.scene.objects import Object

_MATCH_TOLERANCE = 0.25  # tiles


def count_detection_matches(
    detector: PixelDetector, frames: Iterable[LabelledFrame]
) -> Counter[tuple[str, bool]]:
    """Count the detected and the ground-truth objects in ``frames``, by ``(class, is_matched)``.

    Two objects match if they have one class, and their positions relative to Mario and their half
    sizes agree within 4 pixels. Frames in which Mario is below the screen are skipped.
    """
    counts: Counter[tuple[str, bool]] = Counter()
    for frame in frames:
        expected, detected = read_ram(frame.ram), detector.detect_frame(frame.screen)
        if expected.feet_y > SCREEN_HEIGHT:
            continue
        unmatched = list(build_scene(expected, expected, jump_held=False).objects)
        for detection in build_scene(detected, detected, jump_held=False).objects:
            match = next((obj for obj in unmatched if _is_match(detection, obj)), None)
            if match is None:
                counts[detection.kind, False] += 1
            else:
                counts[detection.kind, True] += 2  # one object in each scene
                unmatched.remove(match)
        counts.update((obj.kind, False) for obj in unmatched)
    return counts


def compute_f1_score(
    counts: Counter[tuple[str, bool]], excluded_classes: tuple[str, ...] = ()
) -> float:
    """Return the F1 score of the match ``counts``, ignoring ``excluded_classes``."""
    included = {key: count for key, count in counts.items() if key[0] not in excluded_classes}
    matched_count = sum(count for (_, is_matched), count in included.items() if is_matched)
    return matched_count / sum(included.values())


def _is_match(first: Object, second: Object) -> bool:
    errors = (
        first.x - second.x,
        first.y - second.y,
        first.half_width - second.half_width,
        first.half_height - second.half_height,
    )
    return first.kind == second.kind and all(abs(error) <= _MATCH_TOLERANCE for error in errors)
