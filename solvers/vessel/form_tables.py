"""From the forms of rate constants to the fields of colliders and curves."""

import itertools
from collections.abc import Mapping

from wardian.solvers.numerics.elementary import ln
from wardian.solvers.vessel import collisions, curves
from wardian.solvers.vessel.rate_forms import (
    Arrhenius,
    BlowersMasel,
    Chebyshev,
    Curve,
    Falloff,
    Plog,
    Sri,
    Troe,
    Tsang,
)
from wardian.solvers.vessel.reactions import Step, ThirdBody
from wardian.solvers.vessel.thermo import GAS_CONSTANT

_Row = dict[str, float]
_NO_BROADENING = Troe(weight=0.0, t3=1.0, t1=1.0, t2=0.0)
_VANISHING = 1e100
"""As 1/T3 or 1/T1, it leaves a term out of the centre."""


class CurveTables:
    """The rows of `Kinetics.curves` and what they point to. Each has a collider, with its body."""

    def __init__(self, index: Mapping[str, int]) -> None:
        self._index = index
        self.curves: list[_Row] = []
        self.bodies: list[ThirdBody] = []
        self.expressions: list[_Row] = []
        self.coefficients: list[float] = []

    def add(self, reaction: int, step: Step, first_term: int) -> None:
        partners = [partner for partner in step.partners if partner.name in self._index]
        row = self._curve(step.curve) | {"reaction": reaction, "partners": len(partners)}
        by_enthalpy = isinstance(step.curve, BlowersMasel)
        if by_enthalpy:
            row |= {"first": first_term, "end": first_term + len(step.participants)}
        self.curves.append(row)
        self.bodies.append(ThirdBody(0.0 if by_enthalpy else 1.0, {}))
        for name, efficiency, curve in partners:
            place = {"reaction": reaction, "substance": self._index[name]}
            self.curves.append(self._curve(curve) | _expression(efficiency) | place)
            self.bodies.append(ThirdBody(0.0, {name: 1.0}))

    def _curve(self, curve: Curve | None) -> _Row:
        first = len(self.expressions)
        if isinstance(curve, Plog):
            self._add_levels(curve)
            return {"kind": curves.PLOG, "first": first, "end": len(self.expressions)}
        if isinstance(curve, Chebyshev):
            return self._chebyshev(curve)
        if isinstance(curve, Falloff):
            self.expressions += [_expression(curve.high), _ratio(curve)]
            centre = _centre(curve.broadening)
            troe = {name: centre[name] for name in ("weight", "per_t3", "per_t1", "t2")}
            return {"kind": curves.TROE, "first": first} | troe
        if isinstance(curve, BlowersMasel):
            barrier, bond = curve.barrier / GAS_CONSTANT, curve.bond_energy / GAS_CONSTANT
            return {"kind": curves.BLOWERS_MASEL, "barrier": barrier, "bond": bond}
        return {"kind": curves.AS_REFERENCE}

    def _add_levels(self, plog: Plog) -> None:
        for ln_p, group in itertools.groupby(plog.levels, lambda level: ln(level[0])):
            rates, first = [rate for _, rate in group], len(self.expressions)
            level = {"first": first, "end": first + len(rates), "ln_p": ln_p}
            self.expressions += [
                _expression(rate) | level | {"sign": -1 if rate.a < 0 else 1} for rate in rates
            ]

    def _chebyshev(self, fit: Chebyshev) -> _Row:
        first = len(self.coefficients)
        self.coefficients += itertools.chain(*fit.data)
        cold, hot = (1 / t for t in fit.temperatures)
        low, high = map(ln, fit.pressures)
        return {
            "kind": curves.CHEBYSHEV,
            "first": first,
            "end": len(self.coefficients),
            "width": len(fit.data[0]),
            "t_middle": (cold + hot) / 2,
            "t_scale": 2 / (hot - cold),
            "p_middle": (low + high) / 2,
            "p_scale": 2 / (high - low),
        }


def collider_row(reaction: int, falloff: Falloff | None) -> _Row:
    if falloff is None:
        return {"reaction": reaction} | _centre(None)
    kind = {"falloff": collisions.ACTIVATED if falloff.activated else collisions.STABILISED}
    return {"reaction": reaction} | _centre(falloff.broadening) | _ratio(falloff) | kind


def _expression(rate: Arrhenius) -> _Row:
    return {"ln_a": ln(abs(rate.a)), "b": rate.b, "theta": rate.activation / GAS_CONSTANT}


def _ratio(falloff: Falloff) -> _Row:
    """k_low/k_high."""
    low, high = falloff.low, falloff.high
    return {
        "ln_a": max(ln(abs(low.a)), -1e4) - max(ln(abs(high.a)), -1e4),
        "b": low.b - high.b,
        "theta": (low.activation - high.activation) / GAS_CONSTANT,
    }


def _centre(form: Troe | Sri | Tsang | None) -> _Row:
    if isinstance(form, Sri):
        terms = {"per_t3": _reciprocal(form.c), "t2": form.b, "third_weight": form.a}
        return {"broadening": collisions.SRI} | terms
    if isinstance(form, Tsang):
        terms = {"per_t3": _VANISHING, "third_weight": form.a, "linear": form.b}
        return {"broadening": collisions.TROE} | terms
    troe = form or _NO_BROADENING
    return {
        "broadening": collisions.TROE if form else collisions.LINDEMANN,
        "weight": troe.weight,
        "per_t3": _reciprocal(troe.t3),
        "per_t1": _reciprocal(troe.t1),
        "t2": troe.t2,
        "third_weight": troe.t2 != 0,
    }


def _reciprocal(temperature: float) -> float:
    return 1 / temperature if abs(temperature) > 1e-100 else _VANISHING
