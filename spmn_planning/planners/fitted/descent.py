"""Fitting the network by gradient descent, with SOAP (Vyas et al., 2024) for its two matrices."""

import numpy as np

from spmn_common.arrays import Floats
from spmn_common.kernels import vector_kernel
from spmn_planning.planners.fitted.network import Weights

_MOMENTUM, _SECOND_MOMENTUM, _COVARIANCE_MOMENTUM = 0.9, 0.99, 0.98
_STEPS_PER_BASIS = 100
"""An eigendecomposition costs about as much as ten steps."""
_WARM_UP_STEPS = 20


class Adam:
    def __init__(self, like: Floats) -> None:
        self.mean = np.zeros_like(like)
        self.square = np.zeros_like(like)

    def change(self, gradient: Floats, rate: float, step: int) -> Floats:
        return _adam(gradient.ravel(), self.mean.ravel(), self.square.ravel(), rate, step).reshape(
            gradient.shape
        )


class Soap:
    """Adam in the eigenbases of the gradient's covariances, by rows and by columns."""

    def __init__(self, like: Floats) -> None:
        self._adam = Adam(like)
        self._covariances = [np.zeros((size, size), np.float32) for size in like.shape]
        self._bases = [np.eye(size, dtype=np.float32) for size in like.shape]
        self._next_basis = 1

    def change(self, gradient: Floats, rate: float, step: int) -> Floats:
        if step % 2:
            for covariance, side in zip(self._covariances, (gradient, gradient.T), strict=True):
                covariance *= _COVARIANCE_MOMENTUM
                covariance += side @ side.T
        if step >= self._next_basis:
            self._next_basis = step + min(step, _STEPS_PER_BASIS)
            self._turn()
        rows, columns = self._bases
        return rows @ self._adam.change(rows.T @ gradient @ columns, rate, step) @ columns.T

    def _turn(self) -> None:
        """Find the bases anew, and carry Adam's moments over."""
        old = self._bases
        self._bases = [np.linalg.eigh(each)[1] for each in self._covariances]
        rows, columns = (before.T @ now for before, now in zip(old, self._bases, strict=True))
        self._adam.mean = rows.T @ self._adam.mean @ columns
        self._adam.square = rows.T**2 @ self._adam.square @ columns**2


class Regression:
    """Least squares on rows that come in pairs, whose differences count for more."""

    def __init__(self, inputs: int, units: tuple[int, int], rng: np.random.Generator) -> None:
        def drawn(rows: int, columns: int, gain: float) -> Floats:
            return rng.normal(0, gain / rows**0.5, (rows, columns)).astype(np.float32)

        wide, deep = units
        self.weights = Weights(
            drawn(inputs, wide, 1),
            np.zeros(wide, np.float32),
            drawn(wide, deep, 2**0.5),
            np.zeros(deep, np.float32),
            drawn(deep, 1, 0.1),
            np.zeros(1, np.float32),
        )
        self._optimisers = [
            Soap(each) if min(each.shape) > 1 < each.ndim else Adam(each) for each in self.weights
        ]
        self._steps = 0

    def step(self, inputs: Floats, targets: Floats, contrast: float, rate: float) -> None:
        """The second half of the rows is paired with the first."""
        weights = self.weights
        hidden = _rectified(inputs @ weights.first, weights.first_bias)
        deeper = _rectified(hidden @ weights.second, weights.second_bias)
        errors = deeper @ weights.last + weights.last_bias - targets[:, None]
        own, other = errors.reshape(2, -1)
        gaps = contrast * (own - other)
        own += gaps
        other -= gaps
        errors /= len(errors)

        into_deeper = errors * weights.last.T
        second_bias = _through_rectifier(into_deeper, deeper)
        into_hidden = into_deeper @ weights.second.T
        first_bias = _through_rectifier(into_hidden, hidden)
        gradients = Weights(
            inputs.T @ into_hidden,
            first_bias,
            hidden.T @ into_deeper,
            second_bias,
            deeper.T @ errors,
            errors.sum(axis=0),
        )
        self._steps += 1
        rate *= min(1, self._steps / _WARM_UP_STEPS)
        for array, optimiser, gradient in zip(weights, self._optimisers, gradients, strict=True):
            array += optimiser.change(gradient, rate, self._steps)


@vector_kernel
def _adam(gradient: Floats, mean: Floats, square: Floats, rate: float, step: int) -> Floats:
    first, second = np.float32(_MOMENTUM), np.float32(_SECOND_MOMENTUM)
    size = np.float32(rate / (1 - _MOMENTUM**step))
    unbiased = np.float32(1 / (1 - _SECOND_MOMENTUM**step))
    change = np.empty_like(gradient)
    for index in range(len(gradient)):
        slope = gradient[index]
        mean[index] = slope + first * (mean[index] - slope)
        # The small constant keeps idle weights out of the slow subnormal numbers.
        square[index] = slope**2 + second * (square[index] - slope**2) + np.float32(1e-20)
        change[index] = -size * mean[index] / np.sqrt(square[index] * unbiased)
    return change


@vector_kernel
def _rectified(sums: Floats, bias: Floats) -> Floats:
    for row in range(len(sums)):
        for unit in range(len(bias)):
            sums[row, unit] = max(sums[row, unit] + bias[unit], np.float32(0))
    return sums


@vector_kernel
def _through_rectifier(slopes: Floats, outputs: Floats) -> Floats:
    """Zero the slopes of the units that are off, and return the bias's gradient."""
    total = np.zeros(outputs.shape[1], np.float32)
    for row in range(len(outputs)):
        for unit in range(len(total)):
            slopes[row, unit] = slopes[row, unit] if outputs[row, unit] > 0 else np.float32(0)
            total[unit] += slopes[row, unit]
    return total
