"""What a model in memory costs beyond its solving."""

import wardian
from benchmarks.timing import Result, best_seconds
from wardian.solvers.network import Network

CALLS, TICKS = 50, 100
NETWORK = {
    "species": {"hare": {"initial": 30}, "lynx": {"initial": 4}},
    "parameters": {"birth": 0.5, "catch": 0.02, "death": 0.8},
    "reactions": {
        "born": {"equation": "hare -> 2 hare", "k": "birth"},
        "caught": {"equation": "hare + lynx -> 2 lynx", "k": "catch"},
        "died": {"equation": "lynx ->", "k": "death"},
    },
}
SCENARIO = {"clock": {"tick": 0.1, "unit": "d"}, "ticks": TICKS, "processes": ["network"]}
VALUES = {"network.parameters.death": 0.3}


def model_in_memory():
    scenario = SCENARIO | {"network": NETWORK}
    model, brief = wardian.Model(scenario), wardian.Model(scenario, [f"output.every={TICKS}"])
    config = model.scenario.blocks["network"]
    work = {
        "network": lambda: Network(config),
        "built": lambda: model.simulation_with(VALUES),
        "solved": lambda: model.simulation_with(VALUES).advance(TICKS),
        "brief": lambda: brief.run(VALUES),
        "usual": lambda: model.run(VALUES),
        "composed": lambda: wardian.run(scenario, ["network.parameters.death=0.3"]),
    }
    best = best_seconds({n: lambda f=f: [f() for _ in range(CALLS)] for n, f in work.items()})
    ms = {name: 1e3 * seconds / CALLS for name, seconds in best.items()}
    solving = ms["solved"] - ms["built"]
    for name, cost, most in (
        ("Building a small box again", ms["network"], 0.3),
        ("Validating and building it under other values", ms["built"], 0.3),
        ("`Model.run` beyond its solving, 2 snapshots", ms["brief"] - solving, 3),
        (f"`Model.run` beyond its solving, {TICKS + 1} snapshots", ms["usual"] - solving, 3),
    ):
        yield Result(name, f"{most} ms", cost / most, "≤ 1", f"{cost:.2f} ms")
    detail = f"{ms['usual']:.1f} ms against {ms['composed']:.1f} ms"
    yield Result("`Model.run`", "`wardian.run`", ms["composed"] / ms["usual"], "> 1", detail)


BENCHMARKS = [model_in_memory]
