"""A Q-function for any torch module, and conversions between torch state and arrays."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn

from ruleshield.state_dict import check_state_keys


class TorchQFunction:
    """Runs a module with autograd, on the device that holds its parameters.

    Most Adam steps are below the resolution of bfloat16. So each bfloat16 parameter has a float32
    master copy, which the optimiser updates and the checkpoint stores.

    Args:
        module: Maps a batch of observations to Q-values. It is trained in place.
        learning_rate: Adam's learning rate.
        batch_size: The rows in a gradient step. Further rows of a forward pass get no gradient.
    """

    def __init__(self, module: nn.Module, learning_rate: float, batch_size: int) -> None:
        self._module = module
        self._batch_size = batch_size
        self._target_module = copy.deepcopy(module).requires_grad_(False)
        self._device = next(module.parameters()).device

        parameters = dict(module.named_parameters())
        self._masters = {
            name: parameter.detach().float()
            for name, parameter in parameters.items()
            if parameter.dtype == torch.bfloat16
        }
        self._master_pairs = [(parameters[name], master) for name, master in self._masters.items()]
        for master in self._masters.values():
            master.grad = torch.zeros_like(master)  # reused, as allocation is slower than a copy
        optimized_tensors = (parameters | self._masters).values()
        self._optimizer = torch.optim.Adam(optimized_tensors, learning_rate, fused=True)

    @torch.no_grad()
    def compute_q_values(self, features: np.ndarray) -> np.ndarray:
        return self._module(self._to_tensor(features)).cpu().numpy()

    def compute_target_values(self, features: np.ndarray) -> np.ndarray:
        return self._target_module(self._to_tensor(features)).cpu().numpy()

    def forward(self, features: np.ndarray) -> np.ndarray:
        self._output = self._module(self._to_tensor(features[: self._batch_size]))
        q_values = self._output.detach().cpu().numpy()
        if len(features) <= self._batch_size:
            return q_values
        return np.concatenate([q_values, self.compute_q_values(features[self._batch_size :])])

    def apply_gradient(self, q_gradient: np.ndarray) -> None:
        self._module.zero_grad()
        self._output.backward(self._to_tensor(q_gradient))
        for parameter, master in self._master_pairs:
            if parameter.grad is not None:
                master.grad.copy_(parameter.grad)  # type: ignore[union-attr]
        self._optimizer.step()
        for parameter, master in self._master_pairs:
            parameter.data.copy_(master)

    def sync_target(self) -> None:
        self._target_module.load_state_dict(self._module.state_dict())

    def state_dict(self) -> dict[str, Any]:
        return {
            "online": tensors_to_arrays(self._module.state_dict() | self._masters),
            "target": tensors_to_arrays(self._target_module.state_dict()),
            "adam": get_adam_state(self._optimizer),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        check_state_keys(state, ("online", "target", "adam"), self)
        for network_key in ("online", "target"):
            check_state_keys(state[network_key], self._module.state_dict(), self._module)
        online_tensors = arrays_to_tensors(state["online"])
        self._module.load_state_dict(online_tensors)
        for name, master in self._masters.items():
            master.copy_(online_tensors[name])
        self._target_module.load_state_dict(arrays_to_tensors(state["target"]))
        load_adam_state(self._optimizer, state["adam"])

    def _to_tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._device)


def is_multilayer_perceptron(module: nn.Module) -> bool:
    """Return whether ``module`` is a trainable float32 stack of Linear and ReLU on the CPU."""
    layers = list(module) if type(module) is nn.Sequential else []
    parameters = list(module.parameters())
    return (
        len(layers) % 2 == 1
        and all(type(layer) is nn.Linear and layer.bias is not None for layer in layers[::2])
        and all(type(layer) is nn.ReLU for layer in layers[1::2])
        and all(parameter.is_cpu and parameter.dtype == torch.float32 for parameter in parameters)
        and all(parameter.requires_grad for parameter in parameters)
    )


def get_linear_parameters(module: nn.Module) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the weight and the bias of each Linear child of ``module``."""
    return [
        (layer.weight.detach().numpy(), layer.bias.detach().numpy())
        for layer in _get_linear_layers(module)
    ]


def bind_linear_parameters(
    module: nn.Module, parameters: Iterable[tuple[np.ndarray, np.ndarray]]
) -> None:
    """Make each Linear child of ``module`` share memory with a (weight, bias) of ``parameters``."""
    for layer, (weight, bias) in zip(_get_linear_layers(module), parameters, strict=True):
        layer.weight.data, layer.bias.data = torch.from_numpy(weight), torch.from_numpy(bias)


def _get_linear_layers(module: nn.Module) -> list[nn.Linear]:
    return [layer for layer in module.children() if isinstance(layer, nn.Linear)]


def get_adam_state(optimizer: torch.optim.Optimizer) -> dict[int, dict[str, np.ndarray]]:
    """Return copies of the moments and step counts of ``optimizer``, by parameter index."""
    state = optimizer.state_dict()["state"]
    return {index: tensors_to_arrays(tensors) for index, tensors in state.items()}


def load_adam_state(
    optimizer: torch.optim.Optimizer, state: dict[int, dict[str, np.ndarray]]
) -> None:
    """Restore ``state``, a result of ``get_adam_state``. The learning rate is unchanged."""
    tensors = {index: arrays_to_tensors(arrays) for index, arrays in state.items()}
    optimizer.load_state_dict({**optimizer.state_dict(), "state": tensors})
    # Fused Adam requires each moment to have the memory layout of its parameter.
    for parameter, moments in optimizer.state.items():
        for name in ("exp_avg", "exp_avg_sq"):
            moments[name] = torch.empty_like(parameter).copy_(moments[name])


def tensors_to_arrays(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """Return copies of ``tensors``. bfloat16, which NumPy lacks, becomes float32."""
    arrays = {}
    for name, tensor in tensors.items():
        convertible = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        arrays[name] = convertible.cpu().numpy().copy()
    return arrays


def arrays_to_tensors(arrays: dict[str, np.ndarray]) -> dict[str, torch.Tensor]:
    """Return copies of ``arrays``, on the CPU."""
    return {name: torch.tensor(array) for name, array in arrays.items()}
