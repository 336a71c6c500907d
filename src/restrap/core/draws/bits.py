"""Random bits for kernels: SplitMix64 (Steele, Lea and Flood, 2014), used as a counter.

Word i of a stream depends on the stream's key and i alone. So a replicate is the same in any chunk
on any worker, and a loop over words has no chain of state, which lets it vectorise.
"""

import numpy as np
from numpy.typing import NDArray

from restrap.core.jit import helper
from restrap.core.streams import stream

Word = np.uint64

_STEP = Word(0x9E3779B97F4A7C15)
_LOW = Word(0xFFFFFFFF)
_HALF = Word(32)


def key_for(seed: int, purpose: str, *position: int) -> Word:
    return Word(stream(seed, purpose, *position).bit_generator.random_raw())


def generator_for(key: Word, replicates: range) -> np.random.Generator:
    """NumPy's distributions for one batch. The request fixes the batches, and so the draws."""
    return np.random.Generator(np.random.SFC64([int(key), replicates.start]))


@helper
def word(key: Word, place: int) -> Word:
    """Word `place` of a stream. It also serves as the key of a stream of its own."""
    mixed = key + Word(place + 1) * _STEP
    mixed = (mixed ^ (mixed >> Word(30))) * Word(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> Word(27))) * Word(0x94D049BB133111EB)
    return mixed ^ (mixed >> Word(31))


@helper
def fill(words: NDArray[Word], key: Word, first: int) -> None:
    for place in range(words.size):
        words[place] = word(key, first + place)


@helper
def below(bits: Word, bound: int) -> Word:
    """⌊bits · bound / 2⁶⁴⌋ for a bound under 2³²: Lemire's method, uneven by 2⁻⁶⁴ at most."""
    narrow = Word(bound) & _LOW  # This tells the compiler that 32-bit multiplications will do.
    return ((bits >> _HALF) * narrow + (((bits & _LOW) * narrow) >> _HALF)) >> _HALF


@helper
def uniform(bits: Word) -> float:
    """A float in (0, 1]."""
    return float(np.int64(bits >> Word(11)) + 1) * 2.0**-53
