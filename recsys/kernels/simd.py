"""Factor vectors as values in numba kernels, kept in SIMD registers.

The compiler vectorises short loops over array rows poorly, as it must allow for aliasing
arrays. A `VectorType` cannot alias, and lets a kernel read like its formula:

    total = zeros(lanes)
    total += load_row(factors, i, lanes) * x

Gains over plain numba, by `benchmarks/simd.py` on one thread of a 2.6 GHz Xeon with AVX-512. A
kernel should use this module only for 1.3x or more at its usual sizes:

    ALS's conjugate gradients   2.1x to 2.9x for 15 to 128 factors; 1.35x for 300
    the FM's SGD                1.3x to 1.5x for 15 to 100 factors; 0.8x for 300
    compute_sparse_entries      1.4x for 50 neighbours; 1.2x for 200 (prefetch only)

From 1,000 factors on, vectors are ordinary arrays, 7 to 10 times as slow as plain loops. As `+=`
then changes a vector in place, write `a = a + b` where another name may hold `a`.

A kernel's cache is keyed by its own file's mtime: after a change here, delete `__pycache__`.
"""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

Lanes = tuple[int, ...] | int
# numba's longest tuple; such a kernel already takes about ten seconds to compile.
_MAX_LANE_COUNT = 999
_ROW_TYPE = types.float32[::1]
_LLVM_FLOAT = ir.FloatType()
_LLVM_INT32 = ir.IntType(32)


def get_lanes(size: int) -> Lanes:
    """Encode `size` as a tuple's length, a compile-time constant. A larger size stays an int."""
    return (0,) * size if size <= _MAX_LANE_COUNT else size


class VectorType(types.Type):  # type: ignore[misc]
    """A float32 vector, zero-padded to a power of two because LLVM splits other widths."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.padded_size = 1 << (size - 1).bit_length()
        self.llvm_type = ir.VectorType(_LLVM_FLOAT, self.padded_size)
        super().__init__(f"Vector{size}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm_type)


def _emit_row_pointer(
    context: Any, builder: Any, argument_types: Any, arguments: Any, vector: VectorType
) -> Any:
    """Emit a pointer to one row of a C-ordered float32 matrix that is as wide as `vector`."""
    assert (argument_types[0].dtype, argument_types[0].layout) == (types.float32, "C")
    data = context.make_array(argument_types[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], argument_types[1], types.intp)
    start = builder.gep(data, [builder.mul(row, row.type(vector.size))])
    return builder.bitcast(start, ir.VectorType(_LLVM_FLOAT, vector.size).as_pointer())


def _emit_shuffle(builder: Any, value: Any, lane_indices: Iterable[int], width: int) -> Any:
    """Emit a shuffle that selects `lane_indices` of `value`, zero-padded to `width`."""
    order = [*lane_indices, *[value.type.count] * width][:width]
    return builder.shuffle_vector(value, value.type(None), ir.VectorType(_LLVM_INT32, width)(order))


def _build_array_fallback(signature: Any, implementation: Any) -> Any:
    """Build an intrinsic from `implementation`, for vectors wider than `_MAX_LANE_COUNT`."""
    return signature, lambda context, builder, *call: context.compile_internal(
        builder, implementation, *call
    )


@intrinsic
def zeros(_: Any, lanes: Any) -> Any:
    """Return a vector of zeros, whose width `lanes` comes from `get_lanes`."""
    if isinstance(lanes, types.Integer):
        return _build_array_fallback(_ROW_TYPE(lanes), lambda width: np.zeros(width, np.float32))
    vector = VectorType(len(lanes))
    return vector(lanes), lambda *_: vector.llvm_type(None)


@intrinsic
def load_row(_: Any, matrix: Any, row: Any, lanes: Any) -> Any:
    """Load `matrix[row]` as a vector."""
    if isinstance(lanes, types.Integer):
        return _build_array_fallback(
            _ROW_TYPE(matrix, row, lanes), lambda matrix, row, _: matrix[row].copy()
        )
    vector = VectorType(len(lanes))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        elements = builder.load(
            _emit_row_pointer(context, builder, signature.args, arguments, vector), align=4
        )
        return _emit_shuffle(builder, elements, range(vector.size), vector.padded_size)

    return vector(matrix, row, lanes), generate


@intrinsic
def store_row(_: Any, matrix: Any, row: Any, vector: Any) -> Any:
    """Store `vector` in `matrix[row]`."""

    def assign_row(matrix: Any, row: Any, vector: Any) -> None:
        for i in range(len(vector)):
            matrix[row, i] = vector[i]

    if vector == _ROW_TYPE:
        return _build_array_fallback(types.void(matrix, row, vector), assign_row)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        elements = _emit_shuffle(builder, arguments[2], range(vector.size), vector.size)
        builder.store(
            elements,
            _emit_row_pointer(context, builder, signature.args, arguments, vector),
            align=4,
        )

    return types.void(matrix, row, vector), generate


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Any:
    if left == _ROW_TYPE:
        return _build_array_fallback(
            types.float32(left, right), lambda left, right: np.dot(left, right)
        )

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(_LLVM_FLOAT, [_LLVM_FLOAT, left.llvm_type])
        name = f"llvm.vector.reduce.fadd.v{left.padded_size}f32"
        reduce_add = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(
            reduce_add, [_LLVM_FLOAT(0), builder.fmul(*arguments)], fastmath=["reassoc", "nsz"]
        )

    return types.float32(left, right), generate


@intrinsic
def prefetch_row(_: Any, array: Any, row: Any) -> Any:
    """Prefetch 256 bytes into the CPU cache, starting at `array[row]`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array_struct = context.make_array(array)(context, builder, arguments[0])
        start = builder.bitcast(array_struct.data, cgutils.voidptr_t)
        index = context.cast(builder, arguments[1], row, types.intp)
        offset = builder.mul(index, builder.extract_value(array_struct.strides, 0))
        function_type = ir.FunctionType(
            ir.VoidType(), [cgutils.voidptr_t, _LLVM_INT32, _LLVM_INT32, _LLVM_INT32]
        )
        prefetch = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        for line_offset in range(0, 256, 64):
            address = builder.gep(start, [builder.add(offset, offset.type(line_offset))])
            builder.call(prefetch, [address, _LLVM_INT32(0), _LLVM_INT32(3), _LLVM_INT32(1)])

    return types.void(array, row), generate


def allocate_aligned_matrix(row_count: int, column_count: int) -> Any:
    """Allocate a float32 matrix of zeros that is aligned to a 64-byte cache line."""
    buffer = np.zeros(row_count * column_count + 16, np.float32)
    offset = -buffer.ctypes.data % 64 // 4
    return buffer[offset:][: row_count * column_count].reshape(row_count, column_count)


def _define_operator(instruction: str, *operators: Any) -> None:
    """Overload `operators` with the LLVM `instruction`, for a vector and a vector or scalar."""

    @intrinsic
    def apply_instruction(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            left_value, right_value = arguments
            if not isinstance(right, VectorType):
                scalar = context.cast(builder, right_value, right, types.float32)
                scalar_vector = builder.insert_element(left.llvm_type(None), scalar, _LLVM_INT32(0))
                right_value = _emit_shuffle(
                    builder, scalar_vector, [0] * left.size, left.padded_size
                )
            return getattr(builder, instruction)(left_value, right_value, flags=["contract"])

        return left(left, right), generate

    def select_implementation(left, right):  # type: ignore[no-untyped-def]  # numba compares the annotations
        return (
            (lambda left, right: apply_instruction(left, right))
            if isinstance(left, VectorType)
            else None
        )

    for operator_function in operators:
        overload(operator_function)(select_implementation)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
