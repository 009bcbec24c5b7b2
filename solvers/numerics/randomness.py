"""A counter-based generator: a draw depends on its seed and counters, never on earlier draws."""

import hashlib

import numpy as np

from wardian.solvers.compiler.kernels import inlined

# The constants of SplitMix64 (Steele, Lea and Flood, 2014), with Stafford's mixer 13.
_INCREMENT = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)
_TWO_TO_MINUS_53 = 1 / 9007199254740992


def counter_of(name: str) -> int:
    """A counter for a name, so that a row's stream does not depend on which others exist."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7], "little")


@inlined
def branch(seed: int, counter: int) -> int:
    """The seed of the stream numbered `counter`, as a signed 64-bit integer."""
    bits = np.uint64(seed) + (np.uint64(counter) + np.uint64(1)) * _INCREMENT
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@inlined
def uniform(seed: int, counter: int) -> float:
    """A draw from [0, 1)."""
    return float(np.uint64(branch(seed, counter)) >> np.uint64(11)) * _TWO_TO_MINUS_53
