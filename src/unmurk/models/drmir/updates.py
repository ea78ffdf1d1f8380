"""The closed-form half-quadratic splitting steps, elementwise."""

from torch import Tensor


def penalty(step: int) -> float:
    """Return alpha, beta and gamma for a step, counted from 0."""
    return 0.5 + 0.05 * step


def invert(degraded: Tensor, transmission: Tensor, degradation: Tensor) -> Tensor:
    """Solve `O = T * B + D` for B (equation 30)."""
    return (degraded - degradation) / (transmission + 1e-5)


def update_z(
    degraded: Tensor,
    transmission: Tensor,
    degradation: Tensor,
    clean: Tensor,
    gamma: float | Tensor,
) -> Tensor:
    """Minimise `|O - (T Z + D)|^2 + gamma |Z - B|^2` over Z (equation 22)."""
    pull = transmission * (degraded - degradation) + gamma * clean
    return pull / (gamma + transmission * transmission)


def update_p(
    degraded: Tensor, clean: Tensor, transmission: Tensor, q: Tensor, alpha: float
) -> Tensor:
    """Minimise `|O - (P B + Q)|^2 + alpha |P - T|^2` over P (equation 24)."""
    return ((degraded - q) * clean + alpha * transmission) / (clean * clean + alpha)


def update_q(
    degraded: Tensor, clean: Tensor, degradation: Tensor, p: Tensor, beta: float
) -> Tensor:
    """Minimise `|O - (P B + Q)|^2 + beta |Q - D|^2` over Q (equation 25)."""
    return (degraded + beta * degradation - p * clean) / (beta + 1)
