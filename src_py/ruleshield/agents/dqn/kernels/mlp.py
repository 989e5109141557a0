"""The forward pass, the backward pass and Adam for a stack of Linear and ReLU layers.

At these sizes the overhead of a torch call exceeds its arithmetic. The functions share these
arguments, and all but ``sizes`` are flat float32 arrays:

- ``sizes``: the layer widths, from the input to the output.
- ``weights``: one matrix per layer, with a row for each input and a last row of biases.
- ``gradient``: the same layout as ``weights``.
- ``activations``: one matrix per layer, with the layer's output for each row of the batch.

Each matrix row is padded with zeros to ``get_padded_width``.
"""

import numpy as np
from numba import njit

from ruleshield.agents.dqn.kernels.matmul import LANES, matmul_bias_relu

# torch's defaults.
ADAM_BETA1 = 0.9
ADAM_BETA2 = 0.999
ADAM_EPSILON = 1e-8

_MIN_MOMENT = 1e-30  # smaller moments are set to 0, because denormal numbers are slow

_compile_kernel = njit(cache=True, fastmath={"contract", "nsz", "arcp"}, error_model="numpy")


@_compile_kernel
def get_padded_width(width: int) -> int:
    """Return ``width`` rounded up to a multiple of ``LANES``."""
    return -(-width // LANES) * LANES


@_compile_kernel
def _get_matrix(buffer: np.ndarray, offset: int, row_count: int, width: int) -> np.ndarray:
    padded_width = get_padded_width(width)
    return buffer[offset : offset + row_count * padded_width].reshape(row_count, padded_width)


@_compile_kernel
def run_forward_pass(
    weights: np.ndarray, sizes: np.ndarray, inputs: np.ndarray, activations: np.ndarray
) -> np.ndarray:
    """Fill ``activations`` for ``inputs``, shape (rows, sizes[0]). Return a view of the output."""
    row_count = len(inputs)
    weight_offset = 0
    activation_offset = 0
    values = inputs
    for layer in range(1, len(sizes)):
        input_size, output_size = sizes[layer - 1], sizes[layer]
        matrix = _get_matrix(weights, weight_offset, input_size + 1, output_size)
        outputs = _get_matrix(activations, activation_offset, row_count, output_size)
        lower_bound = 0 if layer < len(sizes) - 1 else -np.inf  # the last layer has no ReLU
        matmul_bias_relu(values[:, :input_size], matrix, matrix[input_size], outputs, lower_bound)
        values = outputs
        weight_offset += matrix.size
        activation_offset += outputs.size
    return values[:, : sizes[-1]]


@_compile_kernel
def run_backward_pass(
    weights: np.ndarray,
    sizes: np.ndarray,
    inputs: np.ndarray,
    activations: np.ndarray,
    q_gradient: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Fill ``gradient`` by backpropagation, after ``run_forward_pass`` on ``inputs``.

    ``q_gradient``, shape (B, sizes[-1]), is the loss's gradient for the first B rows of ``inputs``.
    """
    batch_size = len(q_gradient)
    zero_bias = np.zeros(get_padded_width(sizes.max()), np.float32)
    ones = np.ones((1, batch_size), np.float32)
    output_gradient = np.zeros((batch_size, get_padded_width(sizes[-1])), np.float32)
    for row in range(batch_size):
        for unit in range(sizes[-1]):
            output_gradient[row, unit] = q_gradient[row, unit]

    weight_offset = len(weights)
    activation_offset = 0
    for hidden_size in sizes[1:-1]:
        activation_offset += len(inputs) * get_padded_width(hidden_size)

    for layer in range(len(sizes) - 1, 0, -1):
        input_size, output_size = sizes[layer - 1], sizes[layer]
        weight_offset -= (input_size + 1) * get_padded_width(output_size)
        activation_offset -= len(inputs) * get_padded_width(input_size)
        if layer > 1:
            layer_inputs = _get_matrix(activations, activation_offset, batch_size, input_size)
        else:
            layer_inputs = inputs[:batch_size]

        layer_gradient = _get_matrix(gradient, weight_offset, input_size + 1, output_size)
        weight_gradient, bias_gradient = layer_gradient[:input_size], layer_gradient[input_size:]
        transposed_inputs = layer_inputs.T[:input_size]
        matmul_bias_relu(transposed_inputs, output_gradient, zero_bias, weight_gradient, -np.inf)
        matmul_bias_relu(ones[:, :batch_size], output_gradient, zero_bias, bias_gradient, -np.inf)
        if layer > 1:
            matrix = _get_matrix(weights, weight_offset, input_size, output_size)
            output_gradient = _backpropagate_layer(
                output_gradient[:, :output_size], matrix, layer_inputs, zero_bias
            )


@_compile_kernel
def _backpropagate_layer(
    output_gradient: np.ndarray, matrix: np.ndarray, layer_inputs: np.ndarray, zero_bias: np.ndarray
) -> np.ndarray:
    """Propagate a gradient through ``matrix`` and the ReLU that produced ``layer_inputs``."""
    transposed = np.zeros((output_gradient.shape[1], layer_inputs.shape[1]), np.float32)
    for output_unit in range(len(transposed)):
        for input_unit in range(len(matrix)):
            transposed[output_unit, input_unit] = matrix[input_unit, output_unit]
    input_gradient = np.empty_like(layer_inputs)
    matmul_bias_relu(output_gradient, transposed, zero_bias, input_gradient, -np.inf)

    flat_gradient, flat_inputs = input_gradient.reshape(-1), layer_inputs.reshape(-1)
    for index in range(len(flat_gradient)):
        flat_gradient[index] = flat_gradient[index] if flat_inputs[index] > 0 else np.float32(0)
    return input_gradient


@_compile_kernel
def apply_adam_step(
    weights: np.ndarray, gradient: np.ndarray, moments: np.ndarray, step: int, learning_rate: float
) -> None:
    """Update ``weights`` and ``moments`` in place, as ``torch.optim.Adam`` does.

    Args:
        weights: The parameters.
        gradient: The loss's gradient.
        moments: Shape (2, len(weights)). The first and the second moment estimates.
        step: The number of this step, from 1.
        learning_rate: The step size before bias correction.
    """
    float32 = np.float32
    step_size = float32(learning_rate / (1 - ADAM_BETA1**step))
    correction = float32((1 - ADAM_BETA2**step) ** -0.5)
    beta1, beta2 = float32(ADAM_BETA1), float32(ADAM_BETA2)
    first_moments, second_moments = moments[0], moments[1]
    for index in range(len(weights)):
        # Reordering these loads changes which product LLVM fuses, and so the rounding.
        first = beta1 * first_moments[index] + float32(1 - ADAM_BETA1) * gradient[index]
        second = (
            beta2 * second_moments[index]
            + float32(1 - ADAM_BETA2) * gradient[index] * gradient[index]
        )
        weights[index] -= step_size * first / (np.sqrt(second) * correction + float32(ADAM_EPSILON))
        first_moments[index] = first if abs(first) > float32(_MIN_MOMENT) else float32(0)
        second_moments[index] = second if second > float32(_MIN_MOMENT) else float32(0)
