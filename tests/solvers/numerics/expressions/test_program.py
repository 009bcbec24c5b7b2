import itertools
import math
import pickle
import random
import weakref

import numpy as np
import pytest

from wardian.solvers.compiler.arrays import LANES
from wardian.solvers.compiler.kernels import kernel, machine_code, pack
from wardian.solvers.numerics.expressions import program, translation
from wardian.solvers.numerics.expressions.graph import Graph
from wardian.solvers.numerics.expressions.primitives import PRIMITIVES
from wardian.solvers.numerics.expressions.program import Program, evaluate, routine_of, run

UNARY = {"neg", "abs", "sqrt", "floor", "ceil", "not", "exp", "log", "sin", "cos", "atan", "gamma"}
AWKWARD = [0.0, -0.0, 1.0, -3.0, 0.3, -2.5, 5e-324, 1e308, math.inf, -math.inf, math.nan, 41.7]
every_way = pytest.mark.parametrize(
    ("lanes", "translate"), list(itertools.product([False, True], repeat=2))
)


def operand_count(operation):
    return 1 if operation in UNARY else 3 if operation == "where" else 2


def bits(values):
    return np.where(np.isnan(values), np.nan, values).view(np.int64).tolist()


def results(routine, cases):
    """The frames, one to a row, after the routine has run on each."""
    frames = np.zeros((len(cases), routine.frame_size))
    frames[:, : len(cases[0])] = cases
    frames = frames.reshape(-1, routine.width, routine.frame_size).transpose(0, 2, 1).copy()
    for frame in frames:
        evaluate(routine, frame)
    return frames.transpose(0, 2, 1).reshape(len(cases), -1)


@every_way
def test_every_primitive_gives_the_bits_of_plain_numbers(lanes, translate):
    graph = Graph()
    inputs = [graph.input(name) for name in "abc"]
    nodes = [graph.apply(name, *inputs[: operand_count(name)]) for name in PRIMITIVES]
    program = Program(graph, {n: s for s, n in enumerate(inputs)}, list(enumerate(nodes, 3)))
    cases = [(a, b, 7.0) for a in AWKWARD for b in AWKWARD]
    found = results(routine_of(program, lanes, translate), cases)
    for slot, (name, function) in enumerate(PRIMITIVES.items(), 3):
        expected = [function(*case[: operand_count(name)]) for case in cases]
        assert bits(found[:, slot]) == bits(expected), name


@every_way
def test_a_long_program_that_overwrites_its_inputs_matches_python(lanes, translate):
    chance, graph = random.Random(1), Graph()
    cases = np.random.default_rng(1).uniform(0.5, 2, (LANES, 20))
    inputs = {graph.input(f"y{slot}"): slot for slot in range(20)}
    known = {node: cases[:, slot].tolist() for node, slot in inputs.items()}
    known[graph.constant(0.7)] = [0.7] * LANES
    for _ in range(1500):
        name = chance.choice(["add", "sub", "mul", "div", "max", "where", "exp"])
        operands = chance.sample(list(known), operand_count(name))
        values = map(PRIMITIVES[name], *(known[operand] for operand in operands))
        known.setdefault(graph.apply(name, *operands), list(values))
    outputs = list(enumerate(chance.sample(list(known), 900), 10))
    found = results(routine_of(Program(graph, inputs, outputs), lanes, translate), cases)
    assert bits(found[:, :10]) == bits(cases[:, :10])
    assert bits(found[:, 10:].T) == bits([known[node] for _, node in outputs])


@kernel
def run_thrice(routine, frame):
    for _ in range(3):
        run(routine, frame)


def fibonacci(first="a", second="b"):
    graph = Graph()
    a, b = graph.input(first), graph.input(second)
    return Program(graph, {a: 0, b: 1}, [(0, b), (1, graph.add(a, b))])


def test_one_kernel_runs_routines_of_both_kinds_and_their_pickles():
    for translate in (False, True):
        routine = routine_of(fibonacci(), translate=translate)
        pickled = pickle.dumps(pack(routine))
        assert routine.entry.to_bytes(8, "little")[:5] not in pickled
        frame = np.array([1.0, 1.0])
        run_thrice(pickle.loads(pickled), frame)
        assert frame.tolist() == [3.0, 5.0]
    assert len(run_thrice.dispatcher.signatures) == 1


def test_programs_of_one_structure_share_a_routine():
    assert routine_of(fibonacci()) is routine_of(fibonacci("young", "old"))


@every_way
def test_a_program_may_be_empty(lanes, translate):
    frame = np.ones(LANES)
    evaluate(routine_of(Program(Graph(), {}, []), lanes, translate), frame)
    assert frame.tolist() == [1.0] * LANES


def scaling(factor, slot=1):
    graph = Graph()
    x = graph.input("x")
    return Program(graph, {x: 0}, [(slot, graph.div(x, graph.constant(factor)))])


@pytest.mark.parametrize("lanes", [False, True])
def test_programs_that_differ_in_numbers_share_machine_code(lanes):
    routines = {factor: routine_of(scaling(factor), lanes) for factor in (0.3, -7.0, 1e-320)}
    assert len({routine.entry for routine in routines.values()}) == 1
    for factor, routine in routines.items():
        frame = np.full(2 * routine.width, 1e-17)
        evaluate(routine, frame)
        assert frame[routine.width :].tolist() == [1e-17 / factor] * routine.width


def test_machine_code_lives_as_long_as_a_routine_and_no_longer(monkeypatch):
    made = []

    def watched(*arguments):
        made.append(weakref.ref(code := machine_code(*arguments)))
        return code

    monkeypatch.setattr(translation, "machine_code", watched)
    held = pack(routine_of(scaling(0.7, slot=777)))
    routine_of(scaling(0.7, slot=778))
    program.routine_of_listing.cache_clear()
    translation._compiled.cache_clear()
    assert [code() is not None for code in made] == [True, False]
    frame = np.ones(778)
    run_thrice(held, frame)
    assert frame[777] == 1 / 0.7
    del held
    assert made[0]() is None
