"""Derives the coefficients of the stabilised method, after Abdulle, SIAM J. Sci. Comput. 23, 2002.

Run it to write `solvers/numerics/integration/rock4_table.py`.
"""

from pathlib import Path

import numpy as np
from numpy.polynomial import polynomial
from scipy.optimize import fsolve, least_squares

LADDER = 5, 6, 7, 8, 9, 10, 12, 14, 16, 19, 22, 26, 31, 37, 44
DAMPING = 0.95
ESTIMATE = 0.003
"""The estimate is this times (hλ)⁴, which covers the error of the dense output."""
TAYLOR = 1 / np.array([1, 1, 2, 6, 24])
ORDERS = np.array([1, 2, 3, 3, 4, 4, 4, 4, 5, 5, 5, 5, 5, 5, 5, 5, 5])
DENSITIES = np.array([1, 2, 3, 6, 4, 8, 12, 24, 5, 10, 15, 30, 20, 20, 40, 60, 120])
SYMMETRIES = np.array([1, 1, 2, 1, 6, 1, 2, 1, 24, 2, 2, 1, 2, 6, 1, 2, 1])
LOWER = np.tril_indices(5, -1, 4)


def elementary_weights(a):
    """On (tree, stage), for the trees up to order 5. Weights b need Σ b·Φ = 1/density."""
    c = a.sum(axis=1)
    ac, acc = a @ c, a @ c**2
    fourth = [c**3, c * ac, acc, a @ ac]
    fifth = [c**4, c * c * ac, c * acc, c * (a @ ac), ac * ac, *(a @ each for each in fourth)]
    return np.array([c**0, c, c * c, ac, *fourth, *fifth])


def recurrence(quartic, degree, reach, gap):
    """μ and κ of the polynomials that are orthogonal on [−reach, −gap] under quartic²/√(1 − x²)."""
    z = -gap - (reach - gap) * (1 + np.cos(np.pi * (np.arange(64) + 0.5) / 64)) / 2
    before, now, back, rows = 0 * z, polynomial.polyval(z, quartic), 0.0, []
    now, ratio = now / np.linalg.norm(now), 0.0
    for _ in range(degree):
        centre = z @ now**2
        after = (z - centre) * now - back * before
        mu = 1 / (-centre - back * ratio)
        rows.append((mu, mu * back * ratio))
        back = np.linalg.norm(after)
        before, now, ratio = now, after / back, mu * back
    return np.array(rows)


def recurred(rows, one, times_z):
    before = now = one
    for mu, kappa in rows:
        before, now = now, now + mu * times_z(now) + kappa * (now - before)
    return now


def fourth_order(degree, reach, gap, guess):
    """The quartic that makes the product agree with exp(z), and whether that product is damped."""

    def misses(free):
        rows = recurrence([1, *free], degree, reach, gap)
        series = recurred(rows, np.eye(5)[0], lambda p: np.append(0, p[:-1]))
        return (np.convolve([1, *free], series)[:5] / TAYLOR - 1)[1:]

    free, found, *_ = fsolve(misses, guess, xtol=1e-13, full_output=True)
    z = -2 - (reach - 2) * (1 - np.cos(np.linspace(0, np.pi, 3000))) / 2
    rows = recurrence([1, *free], degree, reach, gap)
    values = polynomial.polyval(z, [1, *free]) * recurred(rows, 1.0, lambda p: z * p)
    return free, rows, abs(found["fvec"]).max() < 1e-10 and abs(values).max() <= DAMPING


def longest(stages):
    best, guess = (0.0, None), [0.7, 0.25, 0.05, 0.006]
    for gap in 0.0, 0.5, 1.0:
        low, high = 0.18 * stages**2, 0.36 * stages**2
        for _ in range(10):
            reach = (low + high) / 2
            _, rows, is_damped = fourth_order(stages - 4, reach, gap, guess)
            low, high = (reach, high) if is_damped else (low, reach)
            best = (reach, rows) if is_damped and reach > best[0] else best
    return best


def tableau(rows, finishing):
    """Butcher's matrix, with the weights as its last row."""
    degree = len(rows)
    a = np.zeros((degree + 5, degree + 4))
    for j, (mu, kappa) in enumerate(rows):
        a[j + 1] = a[j] + kappa * (a[j] - a[max(j - 1, 0)])
        a[j + 1, j] = mu
    a[degree:] = a[degree]
    a[degree:, degree:][LOWER] = finishing
    return a


def finish(rows, guess):
    """Ten coefficients give order 4, and what is left free keeps the error and themselves small."""

    def misses(finishing, weight):
        a = tableau(rows, finishing)
        errors = (elementary_weights(a[:-1]) @ a[-1] - 1 / DENSITIES) / SYMMETRIES
        return np.hstack([errors[:8], weight * errors[8:], weight * 0.003 * finishing])

    for weight in 1e-1, 1e-2, 1e-3:
        guess = least_squares(misses, guess, args=(weight,), method="lm").x
    for _ in range(4):
        slopes = [(misses(guess + 1e-7 * e, 0) - misses(guess, 0))[:8] / 1e-7 for e in np.eye(10)]
        guess = guess - np.linalg.lstsq(np.transpose(slopes), misses(guess, 0)[:8])[0]
    return guess


def estimate_and_curve(rows, finishing):
    """Weights on the recurrence's mean slope and the four last stages, none of which is large
    in a stiff mode. Order 3 leaves one direction free, which is the estimate of the error."""
    a, degree = tableau(rows, finishing), len(rows)
    phi = elementary_weights(a[:-1])[:8]
    phi = np.column_stack([phi @ a[degree], phi[:, degree:]])
    free = np.linalg.svd(phi[:4])[2][-1]
    exact = (ORDERS[:8, None] == np.arange(1, 5)) / DENSITIES[:8, None]
    curve = np.linalg.lstsq(phi[:4], exact[:4])[0]
    seen = phi[4:] @ free / SYMMETRIES[4:8]
    misses = (phi[4:] @ curve - exact[4:]) / SYMMETRIES[4:8, None]
    curve -= np.outer(free, seen @ misses / (seen @ seen))
    # As in `EXPLICIT_CURVE`: θ·(p₀ + (1 − θ)·(p₁ + θ·(p₂ + (1 − θ)·p₃))).
    whole = np.append(1.0, finishing[-4:])
    first = curve[:, 0] - whole
    nested = [whole, first, curve[:, 1] + first - curve[:, 3], curve[:, 3]]
    return free * ESTIMATE / (phi[7] @ free), np.array(nested)


def derive():
    finishing = 0.7 * np.array([0.5, 0, 0.5, 0, 0, 1, 1 / 6, 1 / 3, 1 / 3, 1 / 6])
    for stages in LADDER:
        reach, rows = longest(stages)
        finishing = finish(rows, finishing)
        yield reach, rows, finishing, *estimate_and_curve(rows, finishing)


def source(methods):
    def block(numbers):
        words = [f"{float(number)!r}," for number in np.hstack([np.ravel(n) for n in numbers])]
        return "\n".join("    " + " ".join(words[at : at + 4]) for at in range(0, len(words), 4))

    parts = zip(
        ("REACH", "RECURRENCE", "FINISHING", "ESTIMATE", "CURVE"),
        zip(*methods, strict=True),
        ("", ".reshape(-1, 2)", ".reshape(-1, 10)", ".reshape(-1, 5)", ".reshape(-1, 4, 5)"),
        strict=True,
    )
    arrays = "".join(f"{name} = np.array([\n{block(n)}\n]){shape}\n" for name, n, shape in parts)
    return (
        '"""The coefficients of ROCK4, by rung. `tests/references/rock4.py` writes this file."""\n'
        f"\nimport numpy as np\n\nSTAGES = np.array({list(LADDER)})\n# fmt: off\n{arrays}"
    )


if __name__ == "__main__":
    table = Path(__file__).parents[2] / "solvers/numerics/integration/rock4_table.py"
    table.write_text(source(list(derive())))
