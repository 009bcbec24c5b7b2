"""Small vessels that several test files use."""

from wardian.pipeline.inputs.files import FileReader
from wardian.solvers import Context
from wardian.solvers.vessel import Vessel, VesselConfig

WATER = {
    "melt": {"from": "H2O_s", "to": "H2O_l", "temperature": 273.15},
    "boil": {"from": "H2O_l", "to": "H2O", "temperature": 373.15},
}


def settings(**config):
    """A plain charge takes explicit ticks unless a test says otherwise, so that they are tested."""
    is_plain = not ({"mixture", "flow"} & config.keys() or config.get("hold") == "pressure")
    if is_plain and not isinstance(config.get("volume"), dict):
        config.setdefault("integrator", "auto")
    return VesselConfig(**config)


def vessel(**config):
    return Vessel(settings(**config))


def from_mechanism(file, **config):
    return Vessel(settings(mechanism=str(file), **config), context=Context(reader=FileReader()))


def reaction(equation, a, b=0, activation=0, **more):
    rate = {"A": a, "b": b, "Ea": activation}
    return {"equation": equation, "rate": rate, "basis": "concentration", **more}


def isomer(enthalpy=0.0, entropy=0.0, formula="N2", **more):
    """cp = 3.5 R. The enthalpy is in K, and the entropy in R."""
    piece = {"range": [100, 5000], "coefficients": [3.5, 0, 0, 0, 0, enthalpy, entropy]}
    return {"formula": formula, "nasa7": [piece], **more}


def with_isomers(names, **config):
    """Substances that differ in entropy alone, so that their reactions have no heat."""
    return vessel(substances={n: isomer(entropy=i) for i, n in enumerate(names)}, **config)


def moles(process):
    return dict(zip(process.labels()["substance"], process.read("moles").tolist(), strict=True))


def advanced(process, ticks=1):
    assert process.advance(ticks) is None
    assert all(budget.error < 1e-11 for budget in process.budgets().values())
    return process


def events(process):
    columns = (process.read(f"event_{name}").tolist() for name in ("tick", "kind", "subject"))
    return list(zip(*columns, strict=True))
