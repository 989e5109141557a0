"""The default Q-network, and Q-functions: a network with its target network and its optimiser.

torch is imported only if the network is a torch module.
"""

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from ruleshield.agents.dqn.kernels import mlp
from ruleshield.state_dict import check_state_keys

if TYPE_CHECKING:
    from torch import nn

ALIGNMENT_BYTES = 64  # a cache line, and the size of the kernels' vectors
MANTISSA_BITS = 24  # of a float32


class LinearLayer(NamedTuple):
    """The parameters of ``weight @ x + bias``.

    Attributes:
        weight: float32, shape (output size, input size).
        bias: float32, shape (output size,).
    """

    weight: np.ndarray
    bias: np.ndarray


class MultilayerPerceptron(NamedTuple):
    """Linear layers with a ReLU between each pair."""

    layers: list[LinearLayer]


AnyNetwork: TypeAlias = "MultilayerPerceptron | nn.Module"


def build_mlp(
    input_size: int, hidden_sizes: tuple[int, ...], action_count: int, seed: int
) -> MultilayerPerceptron:
    """Return a network initialised as ``torch.nn.Linear`` layers are after ``manual_seed(seed)``.

    Args:
        input_size: The size of an observation.
        hidden_sizes: The size of each hidden layer.
        action_count: The size of the output.
        seed: In [0, 2**32). No global generator is used.
    """
    generator = np.random.RandomState(seed)  # the same MT19937 stream as torch's CPU generator
    layers = []
    for fan_in, fan_out in pairwise((input_size, *hidden_sizes, action_count)):
        bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
        weight = _sample_uniform(generator, bound, (fan_out, fan_in))
        bias = _sample_uniform(generator, bound, (fan_out,))
        layers.append(LinearLayer(weight, bias))
    return MultilayerPerceptron(layers)


def _sample_uniform(
    generator: np.random.RandomState, bound: float, shape: tuple[int, ...]
) -> np.ndarray:
    """Return float32 samples from [-bound, bound), bit for bit as ``Tensor.uniform_`` does."""
    random_words = generator.randint(2**32, size=shape, dtype=np.uint32)
    fractions = (random_words % 2**MANTISSA_BITS) / 2**MANTISSA_BITS
    bound = float(np.float32(bound))
    # Exact in float64, so the result is rounded once, as by torch's fused multiply-add.
    return (fractions * (2 * bound) - bound).astype(np.float32)


class QFunction(Protocol):
    """An online network, a target network and an optimiser.

    ``features`` has one observation per row, and Q-values have shape (rows, actions). A returned
    array may be a view that the next call of the same method overwrites.
    """

    def compute_q_values(self, features: np.ndarray) -> np.ndarray:
        """Return the online network's Q-values for ``features``."""

    def compute_target_values(self, features: np.ndarray) -> np.ndarray:
        """Return the target network's Q-values for ``features``."""

    def forward(self, features: np.ndarray) -> np.ndarray:
        """Return the online network's Q-values, and keep what ``apply_gradient`` needs."""

    def apply_gradient(self, q_gradient: np.ndarray) -> None:
        """Take one optimiser step.

        Args:
            q_gradient: The loss's gradient for the first ``batch_size`` rows of ``forward``.
        """

    def sync_target(self) -> None:
        """Copy the online network's weights to the target network."""

    def state_dict(self) -> dict[str, Any]:
        """Return copies of both networks' weights and of the optimiser's state."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore ``state``, a result of ``state_dict``."""


def build_q_function(network: AnyNetwork, learning_rate: float, batch_size: int) -> QFunction:
    """Return the fastest Q-function for ``network``. Training updates ``network`` in place.

    Args:
        network: Maps a batch of observations to Q-values.
        learning_rate: Adam's learning rate.
        batch_size: The rows in a gradient step. A forward pass may have twice as many.
    """
    if isinstance(network, MultilayerPerceptron):
        return NumbaQFunction(network, learning_rate, batch_size)

    from ruleshield.agents.dqn import torch_q_function  # imports torch

    if not torch_q_function.is_multilayer_perceptron(network):
        return torch_q_function.TorchQFunction(network, learning_rate, batch_size)
    parameters = torch_q_function.get_linear_parameters(network)
    perceptron = MultilayerPerceptron([LinearLayer(weight, bias) for weight, bias in parameters])
    q_function = NumbaQFunction(perceptron, learning_rate, batch_size)
    torch_q_function.bind_linear_parameters(network, perceptron.layers)
    return q_function


def _allocate_aligned(row_count: int, row_length: int) -> np.ndarray:
    """Return float32 zeros of shape (row_count, row_length) at a multiple of ALIGNMENT_BYTES."""
    byte_count = row_count * row_length * np.dtype(np.float32).itemsize
    buffer = np.zeros(byte_count + ALIGNMENT_BYTES, np.uint8)
    offset = -buffer.ctypes.data % ALIGNMENT_BYTES
    return buffer[offset : offset + byte_count].view(np.float32).reshape(row_count, row_length)


class NumbaQFunction:
    """Runs a multilayer perceptron with the numba kernels, on arrays that it owns.

    Args:
        network: The initial parameters. Its layers are replaced by views of the trained ones.
        learning_rate: Adam's learning rate.
        batch_size: The rows in a gradient step. A forward pass may have twice as many.
    """

    def __init__(
        self, network: MultilayerPerceptron, learning_rate: float, batch_size: int
    ) -> None:
        layers = network.layers
        output_sizes = [len(layer.bias) for layer in layers]
        self._sizes = np.array([layers[0].weight.shape[1], *output_sizes])
        self._learning_rate = learning_rate
        self._step_count = 0

        # kernels/mlp.py documents the layout of these arrays.
        padded_widths = [mlp.get_padded_width(size) for size in output_sizes]
        matrix_lengths = (self._sizes[:-1] + 1) * padded_widths
        buffer = _allocate_aligned(5, int(matrix_lengths.sum()))
        self._weights, self._target_weights, self._gradient = buffer[:3]
        self._moments = buffer[3:]

        flat_matrices = np.split(self._weights, matrix_lengths.cumsum()[:-1])
        for index, (weight, bias) in enumerate(layers):
            matrix = flat_matrices[index].reshape(-1, padded_widths[index])[:, : len(bias)]
            matrix[:-1] = weight.T
            matrix[-1] = bias
            layers[index] = LinearLayer(matrix[:-1].T, matrix[-1])

        activations = _allocate_aligned(3, 2 * batch_size * sum(padded_widths))
        self._inference_activations = activations[0]
        self._target_activations = activations[1]
        self._training_activations = activations[2]
        self.sync_target()

    def compute_q_values(self, features: np.ndarray) -> np.ndarray:
        activations = self._inference_activations
        return mlp.run_forward_pass(self._weights, self._sizes, features, activations)

    def compute_target_values(self, features: np.ndarray) -> np.ndarray:
        activations = self._target_activations
        return mlp.run_forward_pass(self._target_weights, self._sizes, features, activations)

    def forward(self, features: np.ndarray) -> np.ndarray:
        self._training_features = features
        activations = self._training_activations
        return mlp.run_forward_pass(self._weights, self._sizes, features, activations)

    def apply_gradient(self, q_gradient: np.ndarray) -> None:
        self._step_count += 1
        mlp.run_backward_pass(
            self._weights,
            self._sizes,
            self._training_features,
            self._training_activations,
            q_gradient,
            self._gradient,
        )
        mlp.apply_adam_step(
            self._weights, self._gradient, self._moments, self._step_count, self._learning_rate
        )

    def sync_target(self) -> None:
        self._target_weights[:] = self._weights

    def state_dict(self) -> dict[str, Any]:
        return {
            "online": self._weights.copy(),
            "target": self._target_weights.copy(),
            "adam": self._moments.copy(),
            "steps": self._step_count,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        check_state_keys(state, ("online", "target", "adam", "steps"), self)
        self._weights[:] = state["online"]
        self._target_weights[:] = state["target"]
        self._moments[:] = state["adam"]
        self._step_count = state["steps"]
