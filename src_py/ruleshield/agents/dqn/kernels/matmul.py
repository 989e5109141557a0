"""A matrix product for small layers, fused with the bias and the ReLU.

BLAS first packs both matrices into blocks, which at these sizes takes as long as the arithmetic.
Here each output tile is accumulated in vector registers, in a fixed order and on one thread.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

#: The number of float32 values in a vector. The width of an output must be a multiple of it.
LANES = 16

_FLOAT_BYTES = 4
_VECTOR_TYPE = ir.VectorType(ir.FloatType(), LANES)
_INT32_TYPE = ir.IntType(32)

# A tile's accumulators, one vector each, must fit in the CPU's registers.
_HAS_AVX512 = binding.get_host_cpu_features().get("avx512f")
_WIDE_TILE_ROWS, _WIDE_TILE_VECTORS = (4, 4) if _HAS_AVX512 else (6, 1)
_NARROW_TILE_ROWS = 8 if _HAS_AVX512 else 6  # a narrow tile is one vector wide


def _build_tile_kernel(row_count: int, vector_count: int) -> Callable[..., None]:
    """Return a numba intrinsic that computes one tile of ``matmul_bias_relu``.

    It takes that function's arguments, followed by the tile's first row and first column.

    Args:
        row_count: The height of the tile. Rows past the end of the output recompute the last row.
        vector_count: The width of the tile, in vectors.
    """

    def generate_code(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        left, right, bias, output = (
            (array_type, context.make_array(array_type)(context, builder, value))
            for array_type, value in zip(signature.args[:4], arguments, strict=False)
        )
        lower_bound, first_row, first_column = arguments[4:]
        index_type = first_row.type

        def get_pointer(array: Any, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, array[0], array[1], index)

        def get_vector_pointer(array: Any, *index: Any) -> Any:
            return builder.bitcast(get_pointer(array, *index), _VECTOR_TYPE.as_pointer())

        def load_vector(array: Any, *index: Any) -> Any:
            return builder.load(get_vector_pointer(array, *index), align=_FLOAT_BYTES)

        def broadcast_scalar(scalar: Any) -> Any:
            vector = builder.insert_element(_VECTOR_TYPE(None), scalar, _INT32_TYPE(0))
            zero_indices = ir.VectorType(_INT32_TYPE, LANES)(None)
            return builder.shuffle_vector(vector, vector, zero_indices)

        height, inner_size = cgutils.unpack_tuple(builder, left[1].shape)
        last_row = builder.sub(height, index_type(1))
        rows = [builder.add(first_row, index_type(offset)) for offset in range(row_count)]
        rows = [
            builder.select(builder.icmp_signed("<", row, last_row), row, last_row) for row in rows
        ]
        columns = [
            builder.add(first_column, index_type(index * LANES)) for index in range(vector_count)
        ]

        bias_vectors = [load_vector(bias, column) for column in columns]
        accumulators = [
            [cgutils.alloca_once_value(builder, vector) for vector in bias_vectors] for _ in rows
        ]
        with cgutils.for_range(builder, inner_size) as loop:
            right_vectors = [load_vector(right, loop.index, column) for column in columns]
            for row, row_accumulators in zip(rows, accumulators, strict=True):
                factor = broadcast_scalar(builder.load(get_pointer(left, row, loop.index)))
                for vector, accumulator in zip(right_vectors, row_accumulators, strict=True):
                    product = builder.fmul(factor, vector, flags=["contract"])
                    total = builder.fadd(builder.load(accumulator), product, flags=["contract"])
                    builder.store(total, accumulator)

        bound_vector = broadcast_scalar(lower_bound)
        for row, row_accumulators in zip(rows, accumulators, strict=True):
            for column, accumulator in zip(columns, row_accumulators, strict=True):
                total = builder.load(accumulator)
                is_below = builder.fcmp_ordered("<", total, bound_vector)
                result = builder.select(is_below, bound_vector, total)
                builder.store(result, get_vector_pointer(output, row, column), align=_FLOAT_BYTES)

    @intrinsic
    def compute_tile(
        typing_context: Any,
        left: Any,
        right: Any,
        bias: Any,
        output: Any,
        lower_bound: Any,
        first_row: Any,
        first_column: Any,
    ) -> Any:
        if not left.dtype == right.dtype == bias.dtype == output.dtype == types.float32:
            return None
        signature = types.void(left, right, bias, output, types.float32, types.intp, types.intp)
        return signature, generate_code

    return compute_tile


_compute_wide_tile = _build_tile_kernel(_WIDE_TILE_ROWS, _WIDE_TILE_VECTORS)
_compute_narrow_tile = _build_tile_kernel(_NARROW_TILE_ROWS, 1)


@njit(cache=True)
def matmul_bias_relu(
    left: np.ndarray, right: np.ndarray, bias: np.ndarray, output: np.ndarray, lower_bound: float
) -> None:
    """Set ``output`` to ``maximum(left @ right + bias, lower_bound)``. All arrays are float32.

    Args:
        left: Shape (M, K), with any strides.
        right: At least K contiguous rows of N values.
        bias: At least N contiguous values.
        output: Shape (M, N), with contiguous rows. N is a multiple of ``LANES``.
        lower_bound: 0 for a ReLU, or -inf for none.
    """
    height, width = output.shape
    tile_width = _WIDE_TILE_VECTORS * LANES
    wide_tiles_end = width - width % tile_width
    for column in range(0, wide_tiles_end, tile_width):
        for row in range(0, height, _WIDE_TILE_ROWS):
            _compute_wide_tile(left, right, bias, output, lower_bound, row, column)
    for column in range(wide_tiles_end, width, LANES):
        for row in range(0, height, _NARROW_TILE_ROWS):
            _compute_narrow_tile(left, right, bias, output, lower_bound, row, column)
