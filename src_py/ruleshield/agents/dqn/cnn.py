"""The convolutional Q-network of Mnih et al. (2015), for stacked frames."""

import torch
from torch import nn

from ruleshield.errors import RuleshieldError

MIN_IMAGE_SIDE = 36  # pixels; the convolutions reduce this to 1
BLOCK_SIDE = 4  # pixels; the stride of the paper's first convolution
HIDDEN_SIZE = 512
MAX_PIXEL_VALUE = 255


class NatureCnn(nn.Module):
    """Three convolutions and two linear layers, on a GPU if there is one.

    The paper's first convolution (8 by 8, stride 4) is computed as a 2 by 2 convolution over
    blocks of 4 by 4 pixels, which is the same function and vectorises better. On a CPU that
    supports bfloat16, the hidden layers use it. The Q-values are always float32.

    Args:
        shape: The shape of an observation: (channels, height, width).
        action_count: The number of Q-values.
        seed: The seed for the initial weights. The global generator is unaffected.
    """

    def __init__(self, shape: tuple[int, ...], action_count: int, seed: int) -> None:
        super().__init__()
        if min(shape[1:]) < MIN_IMAGE_SIDE:
            raise RuleshieldError(
                f"an observation of shape {shape} is treated as a channels-first image, whose "
                f"height and width must be at least {MIN_IMAGE_SIDE}; flatten it"
            )
        # The attribute names of the layers are checkpoint keys.
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.convolutions = nn.Sequential(
                nn.Conv2d(shape[0] * BLOCK_SIDE**2, 32, kernel_size=2),
                nn.ReLU(inplace=True),
                nn.Conv2d(32, 64, kernel_size=4, stride=2),
                nn.ReLU(inplace=True),
                nn.Conv2d(64, 64, kernel_size=3),
                nn.ReLU(inplace=True),
            )
            feature_count = self.convolutions(_unshuffle_pixels(torch.zeros(1, *shape))).numel()
            self.dense = nn.Linear(feature_count, HIDDEN_SIZE)
            self.head = nn.Linear(HIDDEN_SIZE, action_count)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if device == "cpu" and torch.cpu._is_avx512_bf16_supported():
            self.convolutions.bfloat16()
            self.dense.bfloat16()

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """Map ``frames``, shape (batch, *shape) with values 0 to 255, to Q-values."""
        blocks = _unshuffle_pixels(frames).to(self.dense.weight.dtype, copy=True)
        feature_maps = self.convolutions(blocks.div_(MAX_PIXEL_VALUE))
        features = feature_maps.permute(0, 2, 3, 1).flatten(1)
        hidden = self.dense(features).relu_()
        return self.head(hidden.float())


def _unshuffle_pixels(frames: torch.Tensor) -> torch.Tensor:
    """Move each block's pixels into channels, as ``pixel_unshuffle`` does, in channels-last order.

    Pixels beyond the last complete block are dropped.
    """
    batch_size, _, height, width = frames.shape
    row_count, column_count = height // BLOCK_SIDE, width // BLOCK_SIDE
    cropped = frames[..., : row_count * BLOCK_SIDE, : column_count * BLOCK_SIDE].contiguous()
    words = cropped.view(torch.int32)  # moves four bytes at a time
    words_per_block_row = words.shape[3] // column_count
    # Two transpositions take less than half the time of the equivalent single permutation.
    strips = words.unflatten(2, (row_count, BLOCK_SIDE)).transpose(1, 2).contiguous()
    strips = strips.view(batch_size, row_count, -1, column_count, words_per_block_row)
    blocks = strips.transpose(2, 3).flatten(3).contiguous()
    return blocks.view(frames.dtype).permute(0, 3, 1, 2)
