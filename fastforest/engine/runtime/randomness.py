"""Random numbers without state: each is a hash of a seed and a position in that seed's stream.

A node's seed is a position in its parent's stream, so a tree depends on nothing but its own seed,
whatever the order in which nodes, trees or threads run.
"""

import numpy as np
from numba import int64

from fastforest.engine.runtime.compiling import step

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
_GAMMA, _FIRST, _SECOND = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)
_U64 = np.uint64


@step
def derive(seed: int, position: int) -> int:
    """Return 64 random bits, which also serve as the seed of another stream. Works on arrays too."""
    bits = _U64(seed) + _U64(position) * _GAMMA + _GAMMA
    bits = (bits ^ (bits >> _U64(30))) * _FIRST
    bits = (bits ^ (bits >> _U64(27))) * _SECOND
    return np.int64(bits ^ (bits >> _U64(31)))  # type: ignore[return-value]


@step
def uniform(seed: int, position: int) -> float:
    """Return a number in [0, 1). Works on arrays too."""
    return (derive(seed, position) & (2**53 - 1)) * 2.0**-53


@step
def below(seed: int, position: int, bound: int) -> int:
    """Return an integer in [0, bound). Works on arrays too."""
    return int64(uniform(seed, position) * bound)


def derive_seeds(seeds: int | np.ndarray, positions: int | np.ndarray) -> np.ndarray:
    """Apply `derive` in Python, broadcasting its arguments."""
    unsigned = (np.asarray(value, np.int64).view(np.uint64) for value in (seeds, positions))
    with np.errstate(over="ignore"):
        return np.asarray(derive(*unsigned))
