"""One step of the log filter's moment recursion, in the symbols of Rakijas and Bershad."""

import cmath
from typing import NamedTuple


class Moments(NamedTuple):
    """A Gaussian weight w = wR + j wI: its mean, and the covariance of its two parts."""

    mean: complex
    real_variance: float = 0.0
    imaginary_variance: float = 0.0
    cross_covariance: float = 0.0

    def exponential(self, alpha: int, beta: int) -> complex:
        """E exp(alpha wR + j beta wI), equation (29)."""
        spread = complex(
            alpha**2 * self.real_variance - beta**2 * self.imaginary_variance, 2 * alpha * beta * self.cross_covariance
        )
        return cmath.exp(complex(alpha * self.mean.real, beta * self.mean.imag) + spread / 2)

    def advance(self, gain: float, step: float, input_power: float, noise_power: float) -> "Moments":
        """The moments one sample later. They are exact if the weight is Gaussian now."""
        R, p = input_power, gain * input_power
        q = 3 * p**2 + R * noise_power  # E (x d)^2
        A, S, T = self.exponential(1, 1), self.exponential(2, 2), self.exponential(3, 1)
        P, F = self.exponential(2, 0).real, self.exponential(4, 0).real
        mean, C_R, C_I, C_RI = self

        # The update's mean g, its mean Jacobian G (Stein's lemma) and its second moment Q.
        g = p * A.conjugate() - R * P
        G_R, G_I, G_RI = p * A.real - 2 * R * P, -p * A.real, -p * A.imag
        Q_R = q * (P + S.real) / 2 - 6 * R * p * T.real + 3 * R**2 * F
        Q_I = q * (P - S.real) / 2
        Q_RI = -q * S.imag / 2 + 3 * R * p * T.imag

        return Moments(
            mean + step * g,
            C_R + 2 * step * (G_R * C_R + G_RI * C_RI) + step**2 * (Q_R - g.real**2),
            C_I + 2 * step * (G_I * C_I + G_RI * C_RI) + step**2 * (Q_I - g.imag**2),
            C_RI + step * ((G_R + G_I) * C_RI + G_RI * (C_R + C_I)) + step**2 * (Q_RI - g.real * g.imag),
        )
