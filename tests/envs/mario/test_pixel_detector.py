import numpy as np
import pytest

from ruleshield.envs.mario import detector_training
from ruleshield.envs.mario.detector_evaluation import compute_f1_score, count_detection_matches
from ruleshield.envs.mario.env import MarioEnv
from ruleshield.envs.mario.frame_state import SCREEN_HEIGHT, SCREEN_WIDTH, UNDETECTED_MARIO
from ruleshield.envs.mario.pixel_detector import PixelDetector
from ruleshield.envs.registry import find_domain
from ruleshield.envs.settings import DomainSettings

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def detector():
    return detector_training.train_detector(stages=(1,), step_count=300)


@pytest.fixture
def detector_cache(detector, tmp_path, monkeypatch):
    """Yield the cache directory, and a list with one entry for each training call."""
    training_calls = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(
        detector_training, "train_detector", lambda: training_calls.append(1) or detector
    )
    detector_training.load_detector.cache_clear()
    yield tmp_path / "ruleshield", training_calls
    detector_training.load_detector.cache_clear()


def test_detector_matches_ram_only_on_trained_stage(detector):
    trained_stage_frames = detector_training.collect_frames(1, seed=1, step_count=100)
    assert compute_f1_score(count_detection_matches(detector, trained_stage_frames)) > 0.95
    unseen_stage_frames = detector_training.collect_frames(4, seed=1, step_count=20)
    assert compute_f1_score(count_detection_matches(detector, unseen_stage_frames)) < 0.5


def test_blank_screen_has_no_detections(detector):
    frame = detector.detect_frame(bytes(SCREEN_HEIGHT * SCREEN_WIDTH))
    assert (frame.mario, frame.sprites, frame.solid_tiles.any()) == (UNDETECTED_MARIO, (), False)


def test_pixel_and_ram_scenes_agree(detector_cache):
    ram_domain = find_domain("mario", DomainSettings(perception="ram"))
    pixel_domain = find_domain("mario", DomainSettings(perception="pixels"))
    env = MarioEnv(1, ("ram", "screen"))
    env.reset(seed=0)
    for _ in range(17):
        observation = env.step(3)[0]
    ram_scene = ram_domain.detect(observation)
    pixel_scene = pixel_domain.detect({**observation, "ram": None})
    assert "goomba" in {obj.kind for obj in ram_scene.objects}
    assert [obj.kind for obj in ram_scene.objects] == [obj.kind for obj in pixel_scene.objects]
    velocities = ([(obj.vx, obj.vy) for obj in scene.objects] for scene in (ram_scene, pixel_scene))
    np.testing.assert_allclose(*velocities, atol=0.13)
    np.testing.assert_allclose(ram_scene.own[:4], pixel_scene.own[:4], atol=0.07)


def corrupt_first_stream(data):
    """Overwrite the compressed data that follows the ZIP archive's first local file header."""
    start = 30 + int.from_bytes(data[26:28], "little") + int.from_bytes(data[28:30], "little")
    return data[:start] + b"\xff" * 64 + data[start + 64 :]


@pytest.mark.parametrize("corrupt_data", [lambda data: data[:1000], corrupt_first_stream])
def test_detector_is_cached_and_retrained_if_corrupt(detector_cache, corrupt_data):
    cache_directory, training_calls = detector_cache
    first = detector_training.load_detector()
    detector_training.load_detector.cache_clear()
    np.testing.assert_array_equal(detector_training.load_detector().sprites, first.sprites)
    assert len(training_calls) == 1
    (path,) = cache_directory.iterdir()
    path.write_bytes(corrupt_data(path.read_bytes()))
    detector_training.load_detector.cache_clear()
    assert isinstance(detector_training.load_detector(), PixelDetector)
    assert len(training_calls) == 2
