"""Rasterization of scenes to maps, and back."""

import numpy as np
import pytest

from ruleshield.envs.registry import find_domain
from ruleshield.scene.objects import Object, Scene
from ruleshield.training.ltn_agent_factory import build_grid


@pytest.mark.slow  # imports torch
def test_egocentric_grid_converts_between_objects_and_maps():
    grid = build_grid(find_domain("crossroad"))
    car = Object("car", 2.0, 1.0, 1.5, 0.5, vx=-1.0)
    off_grid_car = Object("car", -40.0, 0.0)
    scene = Scene((car, off_grid_car), x=7, y=3)
    car_map = grid.compute_type_maps(scene)[:, 0]
    assert np.argwhere(car_map.reshape(5, 17)).tolist() == [[1, 9], [1, 10], [1, 11]]
    assert grid.mask_to_objects(scene, car_map, "avoid") == [car._replace(kind="avoid")]

    car_map[car_map.argmax() + 1 :] = 0
    assert grid.mask_to_objects(scene, car_map, "avoid") == [Object("avoid", 1, 1, vx=-1.0)]
