"""The convolutional network, and training with bfloat16 parameters."""

import numpy as np
import pytest
import torch
from torch import nn

from ruleshield.agents.dqn.cnn import NatureCnn
from ruleshield.agents.dqn.torch_q_function import TorchQFunction

pytestmark = pytest.mark.slow

ONES = np.ones((2, 1), dtype=np.float32)


class Bfloat16Linear(nn.Linear):
    """One weight of bfloat16, which starts at 1, and a bias that is frozen at 0."""

    def __init__(self):
        super().__init__(1, 1, dtype=torch.bfloat16)
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias).requires_grad_(False)

    def forward(self, features):
        return super().forward(features.bfloat16()).float()


def apply_gradients(q_function, step_count, features=ONES):
    for _ in range(step_count):
        q_function.forward(features)
        q_function.apply_gradient(ONES)


@pytest.mark.parametrize("shape", [(4, 84, 84), (3, 38, 45)])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_cnn_equals_network_with_8x8_first_layer(shape, dtype):
    network = NatureCnn(shape, 7, seed=0).cpu().float()
    frames = torch.randint(256, (3, *shape), generator=torch.Generator().manual_seed(0)).to(dtype)
    first_layer = network.convolutions[0]
    kernel = nn.functional.pixel_shuffle(first_layer.weight, 4)
    feature_maps = network.convolutions[1:](
        nn.functional.conv2d(frames / 255, kernel, first_layer.bias, 4)
    )
    expected = network.head(network.dense(feature_maps.permute(0, 2, 3, 1).flatten(1)).relu())
    torch.testing.assert_close(network(frames), expected, rtol=0, atol=1e-6)


def test_bfloat16_accumulates_small_steps():
    q_function = TorchQFunction(Bfloat16Linear(), learning_rate=1e-4, batch_size=2)
    apply_gradients(q_function, 1)
    assert q_function.compute_q_values(ONES)[0] == 1
    apply_gradients(q_function, 199)
    assert q_function.compute_q_values(ONES)[0] == pytest.approx(0.98, abs=0.002)


def test_bfloat16_state_resumes_and_loads_as_float32():
    modules = Bfloat16Linear(), Bfloat16Linear(), nn.Linear(1, 1)
    continuous, resumed, float32_copy = (
        TorchQFunction(module, learning_rate=1e-4, batch_size=2) for module in modules
    )
    apply_gradients(continuous, 10)
    for q_function in (resumed, float32_copy):
        q_function.load_state_dict(continuous.state_dict())
    assert float32_copy.compute_q_values(ONES)[0] == pytest.approx(0.999)
    for q_function in (continuous, resumed):
        apply_gradients(q_function, 10)
    np.testing.assert_equal(resumed.state_dict(), continuous.state_dict())


def test_cnn_resumes_exactly():
    frames = np.random.default_rng(0).integers(256, size=(2, 4, 36, 36), dtype=np.uint8)
    continuous, resumed = (
        TorchQFunction(NatureCnn((4, 36, 36), 1, 0).cpu(), 1e-4, 2) for _ in range(2)
    )
    apply_gradients(continuous, 2, frames)
    resumed.load_state_dict(continuous.state_dict())
    for q_function in (continuous, resumed):
        apply_gradients(q_function, 2, frames)
    np.testing.assert_equal(resumed.state_dict(), continuous.state_dict())
