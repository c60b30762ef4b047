"""The GPUs that can be named, and how much of one's memory a run can have.

`submit` and the job itself go by the same rule.
"""

from typing import NamedTuple

JAX_TAKES = 0.75  # of the card, by default
BESIDE_CHUNKS = 0.75  # of that
_GIB = 2**30


class Card(NamedTuple):
    bytes: int  # as nvidia-smi gives them, rounded down
    # NVIDIA's published peaks, of the SXM form where there is one. None is measured here.
    float32_tflops: float
    memory_gb_per_second: float


CARDS = {
    "v100-16": Card(16 * _GIB, 15.7, 900),
    "v100-32": Card(32 * _GIB, 15.7, 900),
    "a40": Card(44 * _GIB, 37.4, 696),
    "l40s": Card(44 * _GIB, 91.6, 864),
    "a100-40": Card(39 * _GIB, 19.5, 1555),
    "a100-80": Card(79 * _GIB, 19.5, 2039),
    "h100": Card(79 * _GIB, 67, 3350),
    "gh200": Card(94 * _GIB, 67, 4000),
    "h200": Card(139 * _GIB, 67, 4800),
}


def speeds(card: str, beside: str) -> list[float]:
    """The least and the most by which it is faster: by its arithmetic, or by its memory."""
    mine, other = CARDS[card], CARDS[beside]
    by_arithmetic = mine.float32_tflops / other.float32_tflops
    return sorted([by_arithmetic, mine.memory_gb_per_second / other.memory_gb_per_second])


def named_in(text: str) -> str | None:
    """The card in such a text as "NVIDIA A100-SXM4-80GB". With no size, the smaller one."""
    words = text.lower().replace("-", " ").split()
    family = [name for name in CARDS if name.partition("-")[0] in words]
    sized = [name for name in family if {(size := name.partition("-")[2]), f"{size}gb"} & {*words}]
    return next(iter(sized + family), None)
