"""The register machine that runs every problem.

A *lane* is one episode. A bit register holds one bit per lane, so one logical instruction serves
64 episodes per machine word; a real register holds one float per lane. One kernel interprets any
program over blocks of lanes, so a new problem costs no compilation.

Randomness is count-based: a draw is a hash of (key, step, site, episode), whatever the batch.
"""

import math

import numpy as np

from spmn_common.arrays import Floats, Ints
from spmn_common.kernels import kernel

WORD = 64
BLOCK_WORDS = 64
BLOCK_LANES = BLOCK_WORDS * WORD
ACTIVE_PLANE = 0
"""The plane that marks the lanes in which an episode is under way."""

# An instruction is (operation, target, a, b, c). "Terms" are the pairs (register, number) that
# lie from a to b in a program's term arrays.
AND = 0  # bit target = a & b
OR = 1
AND_NOT = 2  # bit target = a & ~b
NOT = 3
XOR = 4
CHOOSE = 5  # bit target = b if a else c
FILL = 6  # bit target = the constant a
LOAD_PLANE = 7  # bit target = planes[a]
STORE_PLANE = 8  # planes[target] = bit a
LOAD_DIGIT = 9  # bit target = binary digit b of integers[a]
LOOK_UP = 10  # real target = entry number real a of the c numbers that start at b
DRAW = 11  # bit target = a draw at site c, with the chance of whichever term is set
FAULT = 12  # stop with fault number target if bit a is set in an active lane
WEIGH = 13  # real target = numbers[c] + the sum of number * bit over the terms
LOAD_REAL = 14  # real target = reals[a]
STORE_REAL = 15  # reals[target] = real a
LOAD_INTEGER = 16  # real target = integers[a]
SEARCH = 17  # real target = how many of the c sorted numbers that start at b are at most real a
CHOOSE_REAL = 18  # real target = real b if bit a else real c
ADD = 19  # real target = a + b
MULTIPLY = 20
COMPARE = 21  # bit target = real a < real b if c else real a == real b
UNIFORM = 22  # real target = a uniform draw at site c
CALL = 23  # real target = function c of reals a and b
BINOMIAL = 24  # real target = the quantile c of a binomial with a trials and chance b
NEGATIVE_BINOMIAL = 25
GATHER = 26  # bit target = bit number integers[a] of the table that starts at terms[b]

# fmt: off
UNARY_FUNCTIONS = (
    "abs", "sgn", "round", "floor", "ceil", "cos", "sin", "tan", "acos", "asin", "atan", "cosh",
    "sinh", "tanh", "exp", "ln", "sqrt", "lngamma",
)
# fmt: on
BINARY_FUNCTIONS = ("/", "div", "mod", "min", "max", "pow", "hypot", "poisson")
FUNCTIONS = UNARY_FUNCTIONS + BINARY_FUNCTIONS

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ZERO, _ONE, _TWO, _FOUR = map(np.uint64, (0, 1, 2, 4))
_A, _B, _C = 0xAA, 0xCC, 0xF0
_LOGIC = (_A & _B, _A | _B, _A & ~_B, ~_A & 0xFF, _A ^ _B, _A & _B | ~_A & _C)
_TRUTH_TABLES = np.uint64(int.from_bytes(_LOGIC, "little"))
"""One byte for each operation from AND to CHOOSE."""
_LANES = np.uint64(WORD)
_POLICY_SITE = -1


@kernel
def call(function: int, x: float, y: float) -> float:
    """Apply entry number `function` of FUNCTIONS. Constant folding calls this too."""
    # fmt: off
    if function == 0: return abs(x)
    if function == 1: return np.sign(x)
    if function == 2: return np.rint(x)
    if function == 3: return np.floor(x)
    if function == 4: return np.ceil(x)
    if function == 5: return np.cos(x)
    if function == 6: return np.sin(x)
    if function == 7: return np.tan(x)
    if function == 8: return np.arccos(x)
    if function == 9: return np.arcsin(x)
    if function == 10: return np.arctan(x)
    if function == 11: return np.cosh(x)
    if function == 12: return np.sinh(x)
    if function == 13: return np.tanh(x)
    if function == 14: return np.exp(x)
    if function == 15: return np.log(x)
    if function == 16: return np.sqrt(x)
    if function == 17: return math.lgamma(x)
    if function == 18: return x / y
    if function == 19: return np.floor(x / y)
    if function == 20: return x - y * np.floor(x / y)
    if function == 21: return min(x, y)
    if function == 22: return max(x, y)
    if function == 23: return x**y
    if function == 24: return np.hypot(x, y)
    # fmt: on
    return _quantile(y, -x, x, 0.0)


@kernel
def _quantile(level: float, log_mass: float, intercept: float, slope: float) -> float:
    """Invert a count distribution with P(k + 1) / P(k) = (intercept + slope * k) / (k + 1).

    `log_mass` is log P(0). Poisson, binomial and negative binomial counts all have this form.
    """
    count = 0.0
    level -= np.exp(log_mass)
    while level >= 0 and np.isfinite(log_mass):
        ratio = (intercept + slope * count) / (count + 1)
        if not ratio > 0 or (ratio < 1 and log_mass < -40):
            break
        log_mass += np.log(ratio)
        level -= np.exp(log_mass)
        count += 1
    return count


@kernel
def _mix(x: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@kernel
def _stream(key: int, step: int, site: int) -> np.uint64:
    return _mix(_mix(np.uint64(key) + np.uint64(step) * _GOLDEN) + np.uint64(site) * _GOLDEN)


@kernel
def policy_noise(key: int, step: int, first_pair: int, pairs: int) -> Ints:
    """Random words for a policy's own choices: 32 bits for each of two episodes in each."""
    counter = _stream(key, step, np.int64(_POLICY_SITE)) + np.uint64(first_pair) * _GOLDEN
    noise = np.empty(pairs, np.uint64)
    for pair in range(pairs):
        noise[pair] = _mix(counter + np.uint64(pair) * _GOLDEN)
    return noise


@kernel
def run(
    code: Ints,
    terms: Ints,
    numbers: Floats,
    bits: Ints,
    floats: Floats,
    planes: Ints,
    integers: Ints,
    reals: Floats,
    batch: int | None,
    first_word: int,
    key: int,
    step: int,
) -> int:
    """Run a program over `batch` lanes, and return the number of a fault, or -1.

    `bits` and `floats` are the registers. `planes` (one bit per lane), `integers` and `reals` are
    the memory, with one row per variable. Indices are unsigned so that the loops vectorise.
    A batch of None is one lane, for which Numba compiles a version without the loops.
    """
    lanes = 1 if batch is None else batch
    fractions = numbers.view(np.uint64)
    for block in range((lanes + BLOCK_LANES - 1) // BLOCK_LANES):
        word0, lane0 = np.uint64(block * BLOCK_WORDS), np.uint64(block * BLOCK_LANES)
        count = np.uint64(min(BLOCK_LANES, lanes - block * BLOCK_LANES))
        words = (count + _LANES - _ONE) // _LANES
        episode0 = np.uint64(first_word) * _LANES + lane0
        for line in range(len(code)):
            operation, t = code[line, 0], code[line, 1]
            a, b, c = code[line, 2], code[line, 3], code[line, 4]
            if batch is None and operation <= CHOOSE:
                # With one lane, a mispredicted jump would cost far more than the logic itself.
                inputs = (
                    (bits[a, 0] & _ONE) + (bits[b, 0] & _ONE) * _TWO + (bits[c, 0] & _ONE) * _FOUR
                )
                bits[t, 0] = _TRUTH_TABLES >> np.uint64(8 * operation) + inputs & _ONE
            elif operation == AND:
                for w in range(words):
                    bits[t, w] = bits[a, w] & bits[b, w]
            elif operation == OR:
                for w in range(words):
                    bits[t, w] = bits[a, w] | bits[b, w]
            elif operation == AND_NOT:
                for w in range(words):
                    bits[t, w] = bits[a, w] & ~bits[b, w]
            elif operation == NOT:
                for w in range(words):
                    bits[t, w] = ~bits[a, w]
            elif operation == XOR:
                for w in range(words):
                    bits[t, w] = bits[a, w] ^ bits[b, w]
            elif operation == CHOOSE:
                for w in range(words):
                    bits[t, w] = bits[c, w] ^ (bits[a, w] & (bits[b, w] ^ bits[c, w]))
            elif operation == FILL:
                for w in range(words):
                    bits[t, w] = _ZERO - np.uint64(a)
            elif operation == LOAD_PLANE:
                for w in range(words):
                    bits[t, w] = planes[a, word0 + w]
            elif operation == STORE_PLANE:
                for w in range(words):
                    planes[t, word0 + w] = bits[a, w]
            elif operation == LOAD_DIGIT:
                for w in range(words):
                    word, start = _ZERO, w * _LANES
                    for i in range(min(_LANES, count - start)):
                        word |= ((np.uint64(integers[a, lane0 + start + i]) >> b) & _ONE) << i
                    bits[t, w] = word
            elif operation == GATHER:
                for w in range(words):
                    word, start = _ZERO, w * _LANES
                    for i in range(min(_LANES, count - start)):
                        entry = integers[a, lane0 + start + i]
                        word |= np.uint64(terms[b + (entry >> 5)] >> (entry & 31) & 1) << i
                    bits[t, w] = word
            elif operation == LOOK_UP:
                for i in range(count):
                    floats[t, i] = numbers[b + min(max(np.int64(floats[a, i]), 0), c - 1)]
            elif operation == DRAW:
                # Compare a uniform number with each lane's chance, one binary digit at a time and
                # 64 lanes at once. Each digit settles half of the open lanes.
                stream = _stream(key, step, np.int64(c)) + episode0 * _GOLDEN
                for w in range(words):
                    undecided, drawn = _ZERO, _ZERO
                    for term in range(a, b):
                        undecided |= bits[terms[term], w]
                    undecided &= planes[ACTIVE_PLANE, word0 + w]
                    counter, digit = stream + w * _LANES * _GOLDEN, _LANES
                    while undecided and digit:
                        for _ in range(4):
                            digit -= _ONE
                            chance = _ZERO
                            for term in range(a, b):
                                chance |= bits[terms[term], w] & -(
                                    (fractions[term] >> digit) & _ONE
                                )
                            differs = undecided & (chance ^ _mix(counter + digit * _GOLDEN))
                            drawn |= differs & chance
                            undecided ^= differs
                    bits[t, w] = drawn
            elif operation == FAULT:
                for w in range(words):
                    if bits[a, w] & planes[ACTIVE_PLANE, word0 + w]:
                        return t
            elif operation == WEIGH:
                constant = numbers[c]
                for i in range(count):
                    floats[t, i] = constant
                for term in range(a, b):
                    weight = numbers[term]
                    for w in range(words):
                        word, start = bits[terms[term], w], w * _LANES
                        if word:
                            for i in range(min(_LANES, count - start)):
                                floats[t, start + i] += weight if (word >> i) & _ONE else 0.0
            elif operation == LOAD_REAL:
                for i in range(count):
                    floats[t, i] = reals[a, lane0 + i]
            elif operation == STORE_REAL:
                for i in range(count):
                    reals[t, lane0 + i] = floats[a, i]
            elif operation == LOAD_INTEGER:
                for i in range(count):
                    floats[t, i] = integers[a, lane0 + i]
            elif operation == SEARCH:
                for i in range(count):
                    below, span = np.int64(b), np.int64(c)
                    while span > 1:
                        below += span // 2 * (numbers[below + span // 2 - 1] <= floats[a, i])
                        span -= span // 2
                    floats[t, i] = below - b + (numbers[below] <= floats[a, i])
            elif operation == CHOOSE_REAL:
                for w in range(words):
                    word, start = bits[a, w], w * _LANES
                    for i in range(min(_LANES, count - start)):
                        first, second = floats[b, start + i], floats[c, start + i]
                        floats[t, start + i] = first if (word >> i) & _ONE else second
            elif operation == ADD:
                for i in range(count):
                    floats[t, i] = floats[a, i] + floats[b, i]
            elif operation == MULTIPLY:
                for i in range(count):
                    floats[t, i] = floats[a, i] * floats[b, i]
            elif operation == COMPARE:
                for w in range(words):
                    word, start = _ZERO, w * _LANES
                    for i in range(min(_LANES, count - start)):
                        first, second = floats[a, start + i], floats[b, start + i]
                        word |= np.uint64(first < second if c else first == second) << i
                    bits[t, w] = word
            elif operation == UNIFORM:
                stream = _stream(key, step, np.int64(c)) + episode0 * _GOLDEN
                for i in range(count):
                    floats[t, i] = np.int64(_mix(stream + i * _GOLDEN) >> np.uint64(11)) * 2.0**-53
            elif operation == CALL:
                for i in range(count):
                    floats[t, i] = call(np.int64(c), floats[a, i], floats[b, i])
            else:
                for i in range(count):
                    trials, chance_of_one, level = floats[a, i], floats[b, i], floats[c, i]
                    miss = 1 - chance_of_one
                    if operation == NEGATIVE_BINOMIAL:
                        log_mass, slope = trials * np.log(chance_of_one), miss
                        floats[t, i] = _quantile(level, log_mass, trials * slope, slope)
                    elif miss == 0:
                        floats[t, i] = trials
                    else:
                        odds = chance_of_one / miss
                        floats[t, i] = _quantile(level, trials * np.log(miss), trials * odds, -odds)
    return -1
