"""Sets SBML models against libRoadRunner: `python tests/benchmarks/biomodels.py FOLDER [END]`.

Ours run at the default settings, to t = END (100). The difference is the largest over 101 moments,
as a share of each species' peak. The exit status is 1 if a model that the peer runs is refused,
fails or differs by more than 1e-3.
"""

import sys
import warnings
from pathlib import Path

import libsbml
import numpy as np
import roadrunner

import wardian

MOST_DIFFERENCE = 1e-3
NOTHING = 1e-12
"""The share of the largest peak that the peer's own tolerance leaves unknown."""


def with_moments_reached(file):
    """The model with `time >= T` for each trigger's `time == T`, which the peer steps over."""
    document = libsbml.readSBML(str(file))
    for event in document.getModel().getListOfEvents():
        formula = libsbml.formulaToL3String(event.getTrigger().getMath())
        if "time == " in formula:
            print(f"{file.stem}: libRoadRunner is given `>=` in `{formula}`")
            reached = libsbml.parseL3Formula(formula.replace("time == ", "time >= "))
            event.getTrigger().setMath(reached)
    return libsbml.writeSBMLToString(document)


def reference(file, end):
    peer = roadrunner.RoadRunner(with_moments_reached(file))
    names = [*peer.model.getFloatingSpeciesIds(), *peer.model.getBoundarySpeciesIds()]
    values = [name for name in peer.getRateRuleIds() if name not in names]
    peer.integrator.relative_tolerance, peer.integrator.absolute_tolerance = 1e-11, 1e-20
    peer.integrator.maximum_num_steps = 10**6
    chosen = [*(f"[{name}]" for name in names), *values]
    return names, values, np.array(peer.simulate(0, end, 101, chosen))


def difference(file, end, names, values, expected):
    network = {"sbml": str(file), "tick_duration": end / 100}
    result = wardian.run({"ticks": 100, "processes": ["network"], "network": network})
    found = [result.network_concentration.sel(species=name) for name in names]
    found += [result.network_value.sel(quantity=name) for name in values]
    peaks = np.nanmax(abs(expected), axis=0)
    gaps = np.where(np.isnan(expected), 0, abs(np.transpose(found) - expected))
    shares = gaps.max(axis=0) / (peaks + NOTHING * peaks.max() + 1e-300)
    return shares.max(), [*names, *values][shares.argmax()]


def main(folder, end=100):
    roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
    warnings.simplefilter("ignore")
    misses = 0
    for file in sorted(Path(folder).glob("*.xml")):
        try:
            expected = reference(file, float(end))
        except RuntimeError as error:
            print(f"{file.stem}: libRoadRunner does not run it: {str(error)[:80]}")
            continue
        try:
            share, name = difference(file, float(end), *expected)
        except (wardian.InputError, wardian.RunFailed) as error:
            share, name = np.inf, error
        misses += not share <= MOST_DIFFERENCE
        print(f"{file.stem}: {share:.1e} ({name})", flush=True)
    print(f"{misses} miss")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
