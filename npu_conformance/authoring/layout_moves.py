"""The moves that rearrange, select or repeat values."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Any

from npu_conformance.authoring.discards import Unfit
from npu_conformance.authoring.layers.windows import image_shape
from npu_conformance.authoring.scene import Scene
from reference_compiler.tflite.model import Tensor

_STEPS = (
    slice(1, None),
    slice(None, -1),
    slice(None, None, 2),
    slice(1, None, 3),
    slice(None, None, -1),
    slice(-2, None, -2),
    -1,
)


def reshape(s: Scene, x: Tensor) -> Tensor:
    rank = s.mostly(4, 1, 2, 2, 3, 3, 5, 0 if x.size == 1 else 2, percent=45)
    shape, rest = [1] * (rank > 1 and s.g.random.chance(70)), x.size
    while len(shape) < rank:
        last = len(shape) == rank - 1
        divisors = [n for n in range(1, 17 if rest < 4096 else 257) if rest % n == 0]
        shape.append(rest if last else s.g.random.choice(divisors))
        rest //= shape[-1]
    if rank and s.g.random.chance(15):
        shape[s.axis(rank)] = -1
    return s.g.reshape(x, shape, operand=not rank or s.g.random.chance(85))


def squeeze(s: Scene, x: Tensor) -> Tensor:
    return s.g.squeeze(x, [axis for axis, length in enumerate(x.shape) if length == 1 and s.flag()])


def transpose(s: Scene, x: Tensor) -> Tensor:
    s.axis(len(x.shape))
    kept = len(x.shape) > 1 and s.flag()
    return s.g.transpose(x, [*[0] * kept, *s.g.random.shuffled(range(kept, len(x.shape)))])


def concatenation(s: Scene, x: Tensor) -> Tensor:
    axis, shape = s.axis(len(x.shape)), list(x.shape)
    parts = [x]
    for _ in range(s.mostly(1, 0, 2, 2, 4, percent=40)):
        shape[axis] = x.shape[axis] if s.g.random.chance(60) else s.g.random.integer(1, 5)
        # Only the uint8 kernel rescales its parts.
        parts.append(s.partner(x, tuple(shape), like=s.mostly(x, None) if x.dtype == "uint8" else x))
    return s.g.concatenation(s.g.random.shuffled(parts), axis)


def pack(s: Scene, x: Tensor) -> Tensor:
    others = [s.partner(x, x.shape, like=x) for _ in range(s.mostly(1, 0, 2, 3, percent=35))]
    return s.g.pack(s.g.random.shuffled([x, *others]), s.axis(len(x.shape) + 1))


def split(s: Scene, x: Tensor) -> Tensor:
    axis = s.axis(len(x.shape))
    counts = [count for count in (2, 2, 3, 4, 5) if x.shape[axis] % count == 0]
    return s.g.random.choice(s.g.split(x, s.g.random.choice(counts or [1]), axis))


def split_v(s: Scene, x: Tensor) -> Tensor:
    axis = s.axis(len(x.shape))
    cuts = {s.g.random.integer(1, x.shape[axis]) for _ in range(s.g.random.integer(1, 3))}
    ends = sorted({0, *cuts, x.shape[axis]})
    sizes = [stop - start for start, stop in pairwise(ends)]
    if s.flag():
        sizes[s.axis(len(sizes))] = -1
    return s.g.random.choice(s.g.split_v(x, sizes, axis))


def unpack(s: Scene, x: Tensor) -> Tensor:
    axis = s.axis(len(x.shape))
    if x.shape[axis] > 17:
        raise Unfit("too many parts")
    return s.g.random.choice(s.g.unpack(x, axis))


def box(s: Scene, x: Tensor) -> Tensor:
    s.axis(len(x.shape))
    begin = [s.mostly(0, s.g.random.integer(0, length // 2), percent=50) for length in x.shape]
    rest = [length - start for length, start in zip(x.shape, begin, strict=True)]
    sizes = [s.g.random.choice([-1, length, length - length // 3, length - length // 2]) for length in rest]
    return s.g.slice(x, begin, sizes, s.index_type())


def strided_slice(s: Scene, x: Tensor) -> Tensor:
    axis = s.axis(len(x.shape))
    if s.g.random.chance(25):
        inside = [
            slice(s.g.random.integer(0, n // 2), n - s.mostly(0, (n - 1) // 2), s.mostly(1, 2))
            for n in x.shape
        ]
        return s.g.strided_slice(x, tuple(inside), offset=s.flag())
    index: list[Any] = [s.mostly(slice(None), *_STEPS, percent=55 * (n > 1)) for n in x.shape]
    if s.g.random.chance(15):
        index[axis] = Ellipsis
    elif len(x.shape) < 5 and s.g.random.chance(15):
        index.insert(axis, None)
    return s.g.strided_slice(x, tuple(index), ignored=s.mostly(None, -1, 2))


def border(s: Scene, x: Tensor, mirrored: bool = False) -> list[tuple[int, int]]:
    """Half are around an image, which is what a compiler folds into the next window."""
    s.axis(len(x.shape))
    around = len(x.shape) == 4 and s.flag()
    return [
        s.pair(0, min(length - 1, 3) if mirrored else s.mostly(2, 4))
        if (axis in (1, 2) if around else s.flag())
        else (0, 0)
        for axis, length in enumerate(x.shape)
    ]


def tile(s: Scene, x: Tensor) -> Tensor:
    s.axis(len(x.shape))
    return s.g.tile(x, [s.mostly(1, 2, 2, 3, percent=35) for _ in x.shape], s.index_type())


def resize(name: str, s: Scene, x: Tensor) -> Tensor:
    _, height, width, _ = image_shape(x)
    options = s.g.random.choice([{}, {"align_corners": True}, {"half_pixel_centers": True}])
    factor, shared = s.mostly(2, 1, 4, 8, percent=40), "align_corners" in options
    size = tuple((length - shared) * factor + shared for length in (height, width))
    if s.g.random.chance(40):
        size = tuple(s.g.random.integer(1, 2 * length + 3) for length in (height, width))
    s.afford(16 * x.size * size[0] * size[1] // (height * width))
    result: Tensor = getattr(s.g, name)(x, size, **options)
    return result


def space_to_batch(s: Scene, x: Tensor) -> Tensor:
    block = [s.mostly(2, 1, 3, 4, percent=40) for _ in x.shape[1:-1]]
    before = [s.mostly(0, 1, size, percent=50) for size in block]
    sides = zip(before, x.shape[1:-1], block, strict=True)
    return s.g.space_to_batch_nd(x, block, [(first, -(first + n) % size) for first, n, size in sides])


def batch_to_space(s: Scene, x: Tensor) -> Tensor:
    if len(x.shape) in (3, 4) and x.shape[0] == 1 and "SPACE_TO_BATCH_ND" in s.allowed:
        x = space_to_batch(s, x)
    block: list[int] = []
    for _ in x.shape[1:-1]:
        rest = x.shape[0] // math.prod(block)
        block.append(s.g.random.choice([size for size in (1, 2, 2, 3, 3, 4) if rest % size == 0]))
    return s.g.batch_to_space_nd(x, block, [s.pair(0, size - 1) for size in block])


def broadcast(s: Scene, x: Tensor) -> Tensor:
    shape = [s.mostly(1, 2, 3, 5, percent=60) if length == 1 else length for length in x.shape]
    return s.g.broadcast_to(x, (*s.mostly((), (1,), (2,), percent=35), *shape), s.index_type())
