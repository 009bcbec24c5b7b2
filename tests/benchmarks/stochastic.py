"""Gillespie's method through `Model.run`, against rebop and libRoadRunner."""

import libsbml
import numpy as np
import rebop
import roadrunner

import wardian
from benchmarks.timing import Result, best_seconds

SNAPSHOTS = 100


def oscillator():
    """Vilar, Kueh, Barkai and Leibler (2002), PNAS 99, 5988, figure 1."""
    start = {"Da": 1, "Dr": 1} | dict.fromkeys(["Dpa", "Dpr", "Ma", "Mr", "A", "R", "C"], 0)
    rows = """1 Da+A>Dpa, 1 Dr+A>Dpr, 50 Dpa>Da+A, 100 Dpr>Dr+A, 50 Da>Da+Ma, 0.01 Dr>Dr+Mr,
    500 Dpa>Dpa+Ma, 50 Dpr>Dpr+Mr, 50 Ma>Ma+A, 5 Mr>Mr+R, 2 A+R>C, 1 C>R, 10 Ma>, 0.5 Mr>, 1 A>,
    0.2 R>"""
    reactions = [
        (float(k), *([*filter(None, side.split("+"))] for side in equation.split(">")))
        for k, equation in map(str.split, rows.split(","))
    ]
    return start, reactions, 200.0


def tangle(count):
    """Exchanges A + B -> C + D and conversions among a fifth as many species, chosen by chance."""
    random, names = np.random.default_rng(count), [f"S{n}" for n in range(count // 5)]
    reactions = []
    for pair in range(count // 2):
        size = 1 + pair % 2
        sides = random.choice(names, (2, size), replace=False).tolist()
        k = random.uniform(0.5, 2) / 100 ** (size - 1)
        reactions += [(k, *sides), (k, *sides[::-1])]
    used = {name for _, left, _ in reactions for name in left}
    return dict.fromkeys(sorted(used), 100), reactions, 4000 / count


def ours(start, reactions, end):
    network = {
        "integrator": "stochastic",
        "tick_duration": end / SNAPSHOTS,
        "species": {name: {"initial": count} for name, count in start.items()},
        "reactions": {
            f"r{n}": {"equation": f"{' + '.join(left)} -> {' + '.join(right)}", "k": k}
            for n, (k, left, right) in enumerate(reactions)
        },
    }
    model = wardian.Model({"ticks": SNAPSHOTS, "processes": ["network"], "network": network})
    return lambda: model.run({"network.random_seed": 1})


def by_rebop(start, reactions, end):
    """Its sparse form, which is the faster on each of these."""
    peer = rebop.Gillespie()
    for reaction in reactions:
        peer.add_reaction(*reaction)
    return lambda: peer.run(start, tmax=end, nb_steps=SNAPSHOTS, rng=1, sparse=True)


def by_roadrunner(start, reactions, end):
    document = libsbml.SBMLDocument(2, 4)
    model = document.createModel()
    cell = model.createCompartment()
    cell.setId("cell"), cell.setSize(1)
    for name, count in start.items():
        species = model.createSpecies()
        species.setId(name), species.setCompartment("cell"), species.setInitialAmount(count)
    for number, (k, left, right) in enumerate(reactions):
        reaction = model.createReaction()
        reaction.setId(f"r{number}"), reaction.setReversible(False)
        for create, names in (reaction.createReactant, left), (reaction.createProduct, right):
            for name in names:
                create().setSpecies(name)
        reaction.createKineticLaw().setFormula(" * ".join([repr(k), *left]))
    peer = roadrunner.RoadRunner(libsbml.writeSBMLToString(document))
    peer.setIntegrator("gillespie")
    peer.integrator.variable_step_size = False

    def run():
        peer.reset()
        peer.integrator.seed = 1
        return peer.simulate(0, end, SNAPSHOTS + 1)

    return run


def stochastic_networks():
    networks = {"Vilar's oscillator": oscillator()}
    networks |= {f"{count:,} reactions": tangle(count) for count in (100, 1000, 10_000)}
    for name, network in networks.items():
        runs = {"ours": ours(*network), "rebop": by_rebop(*network)}
        if len(network[1]) <= 1000:
            runs["libRoadRunner"] = by_roadrunner(*network)
        seconds = best_seconds(runs, rounds=3 if len(network[1]) < 1000 else 1)
        own, events = seconds.pop("ours"), runs["ours"]().network_extent[-1].sum().item()
        detail = f"{1e3 * own:.0f} ms, {1e9 * own / events:.0f} ns for each of {events:,.0f} events"
        for peer, theirs in seconds.items():
            yield Result(f"stochastic: {name}", peer, theirs / own, "≥ 2", detail)


BENCHMARKS = [stochastic_networks]
