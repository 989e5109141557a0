"""The two-stream dueling network of the LTN paper (section 6)."""

import torch
from torch import nn

from ruleshield.agents.ltn.grid import Grid

UINT8_MAX = 255

_STREAM_CHANNELS = 6
_FILTER_COUNT = 32
_KERNEL_SIZE = 5
# Multiplies the streams' effective learning rate, so that they absorb a change of the environment
# and the later layers remain valid.
_STREAM_GAIN = 6
# A patch has the weight of this many map inputs. Without the scaling, Adam would change the sum
# over a cell's 300 pixel weights much faster than a map's single weight.
_PATCH_WEIGHT = 10


class TwoStreamNetwork(nn.Module):
    """Embeds each cell's observation and maps; their sum is convolved, pooled and fed to two heads.

    The input is the result of ``ConcatEncoder``: the observation, then the maps in cell-major
    order with 255 for true.

    Args:
        patch_shape: The (channels, pixels) of one cell of an image, whose stream is a convolution
            with a stride of one cell. Or the (length,) of a vector, which all cells share.
        map_count: The number of maps. With 0 there is no prior stream.
        grid: The cells.
        hidden_sizes: The widths of the dense layers after pooling.
        action_count: The number of outputs.
    """

    dueling: torch.Tensor

    def __init__(
        self,
        patch_shape: tuple[int, ...],
        map_count: int,
        grid: Grid,
        hidden_sizes: tuple[int, ...],
        action_count: int,
    ) -> None:
        super().__init__()
        self._patch_shape = patch_shape
        self._grid = grid
        self._is_image = len(patch_shape) == 2
        patch_size = torch.Size(patch_shape).numel()
        self._observation_size = patch_size * grid.cell_count if self._is_image else patch_size

        # Checkpoints store the weights under these attribute names.
        self.observation_stream = nn.Linear(patch_size, _STREAM_CHANNELS, bias=False)
        self.prior_stream = (
            nn.Linear(map_count, _STREAM_CHANNELS, bias=False) if map_count else None
        )
        self.joint = nn.Conv2d(
            _STREAM_CHANNELS, _FILTER_COUNT, _KERNEL_SIZE, padding=_KERNEL_SIZE // 2
        )
        layer_sizes = (_FILTER_COUNT, *hidden_sizes)
        self.dense = nn.ModuleList(map(nn.Linear, layer_sizes, hidden_sizes))
        self.heads = nn.Linear(layer_sizes[-1], 1 + action_count)
        for stream in (self.observation_stream, self.prior_stream):
            if stream is not None:
                stream.weight.data /= _STREAM_GAIN

        # Maps (V, A) to V + A - mean(A).
        value_row = torch.ones(1, action_count)
        advantage_rows = torch.eye(action_count) - 1 / action_count
        self.register_buffer("dueling", torch.cat([value_row, advantage_rows]))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Map ``inputs`` of shape (batch, input size) to Q-values of shape (batch, actions)."""
        batch_size, grid = len(inputs), self._grid
        observations = inputs[:, : self._observation_size].float()
        embeddings = self._embed_observations(observations).view(_STREAM_CHANNELS, batch_size, -1)
        if self.prior_stream is not None:
            maps = inputs[:, self._observation_size :] / UINT8_MAX
            priors = self.prior_stream.weight @ maps.view(batch_size * grid.cell_count, -1).T
            embeddings = embeddings + priors.view(_STREAM_CHANNELS, batch_size, -1)
        embeddings = (_STREAM_GAIN * embeddings).transpose(0, 1).expand(-1, -1, grid.cell_count)
        feature_maps = embeddings.reshape(batch_size, _STREAM_CHANNELS, grid.rows, grid.columns)
        features = self.joint(feature_maps).amax((2, 3))
        for layer in self.dense:
            features = layer(features).relu()
        return self.heads(features) @ self.dueling

    def _embed_observations(self, observations: torch.Tensor) -> torch.Tensor:
        weight = self.observation_stream.weight
        patch_size = weight.shape[1]
        if self._is_image:
            scale = _PATCH_WEIGHT / UINT8_MAX / patch_size
            kernels = weight.view(_STREAM_CHANNELS, *self._patch_shape) * scale
            # Zero-mean kernels give no response to a uniform background.
            weight = (kernels - kernels.mean(-1, keepdim=True)).flatten(1)
        return weight @ observations.view(-1, patch_size).T
