"""Loading SBML beside libRoadRunner. `WARDIAN_SBML_MODELS` names a folder of further models."""

import os
import tempfile
import time
from pathlib import Path

import libsbml
import numpy as np

import wardian
from benchmarks.timing import Result
from wardian.solvers.network import Network, NetworkConfig

REACTIONS = 200


def _cascade():
    """Each species turns into the next, at a saturating rate that an earlier one drives."""
    document = libsbml.SBMLDocument(2, 4)
    model = document.createModel()
    cell = model.createCompartment()
    cell.setId("cell"), cell.setSize(1.0)
    for index in range(REACTIONS):
        species, reaction = model.createSpecies(), model.createReaction()
        species.setId(f"S{index}"), species.setCompartment("cell")
        species.setInitialConcentration(1.0 + index % 3)
        reaction.setId(f"R{index}")
        reaction.createReactant().setSpecies(f"S{index}")
        reaction.createProduct().setSpecies(f"S{(index + 1) % REACTIONS}")
        reaction.createModifier().setSpecies(f"S{index // 2}")
        law = reaction.createKineticLaw()
        law.setMath(libsbml.parseL3Formula(f"cell * k * S{index // 2} * S{index} / (1 + S{index})"))
        constant = law.createParameter()
        constant.setId("k"), constant.setValue(0.1 * (1 + index % 7))
    return libsbml.writeSBMLToString(document)


def _first_load(file):
    """CPU seconds from the file to a model that can step. Both keep models, so once is all."""
    import roadrunner

    start = time.process_time()
    Network(NetworkConfig(sbml=wardian.load_sbml(file)))
    middle = time.process_time()
    peer = roadrunner.RoadRunner(str(file))
    return middle - start, time.process_time() - middle, peer


def _largest_difference(file, peer):
    """Over 100 units of time, as a share of each species' peak."""
    names = peer.model.getFloatingSpeciesIds()
    peer.integrator.relative_tolerance, peer.integrator.absolute_tolerance = 1e-10, 1e-20
    expected = np.array(peer.simulate(0, 100, 101, [f"[{name}]" for name in names]))
    result = wardian.run({"ticks": 100, "processes": ["network"], "network": {"sbml": str(file)}})
    found = result.network_concentration.sel(species=names).values
    return (abs(found - expected).max(0) / (abs(expected).max(0) + 1e-6)).max()


def sbml_loading():
    with tempfile.TemporaryDirectory() as folder:
        first, cascade = Path(folder, "first.xml"), Path(folder, f"cascade of {REACTIONS}.xml")
        cascade.write_text(_cascade())
        # Another model, so that both have imported and loaded all that they need.
        first.write_text(_cascade().replace("<divide/>", "<times/>"))
        _first_load(first)
        others = sorted(Path(os.environ.get("WARDIAN_SBML_MODELS", folder + "/none")).glob("*.xml"))
        for file in (cascade, *others):
            ours, theirs, peer = _first_load(file)
            detail = f"{ours:.3f} s and {theirs:.3f} s; "
            detail += f"results differ by {_largest_difference(file, peer):.1e}"
            yield Result(f"Load {file.stem}", "libRoadRunner", ours / theirs, "≤ 1", detail)


BENCHMARKS = [sbml_loading]
