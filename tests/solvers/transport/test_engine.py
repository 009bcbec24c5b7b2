import numpy as np
import pytest
from references.transport import substep

from wardian.solvers.transport import ledger
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.engine import AfterTicks, FieldForcing, FieldTransport
from wardian.solvers.transport.faces import Faces, harmonic_faces, mean_faces

SCHEMES = ("upwind", "limited")
STILL = Faces(0.0, 0.0)
PERIODIC = Walls(*4 * ["periodic"])


def random_case(seed, scheme, any_wind):
    """A maker of engines, with the weather and the surroundings that they are given."""
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 6, 17, 45]), rng.choice([1, 2, 7, 8, 24, 35])

    def pair():
        kinds = ["closed", "open", "outflow", "dirichlet"]
        return ["periodic"] * 2 if rng.random() < 0.3 else rng.choice(kinds, 2).tolist()

    def value(low, high, may_vary=True):
        varies = may_vary and rng.random() < 0.4
        return rng.uniform(low, high, shape) if varies else rng.uniform(low, high) * (seed % 7 > 0)

    walls, free = Walls(*pair(), *pair()), rng.random(shape) > rng.choice([0, 0.03])
    wind = mean_faces(value(-3, 3, any_wind), value(-3, 3, any_wind) * (seed % 5 > 0), walls)
    weather = wind, harmonic_faces(value(0, 0.4) * (seed % 3 > 0), walls), value(0, 0.3), 0.7
    start = rng.random(shape) * (rng.random(shape) > 0.3)

    def make(threads):
        engine = FieldTransport(start.copy(), free, walls, scheme, 0.5, threads)
        return engine, engine.prepare(*weather)

    points = rng.integers(shape[0], size=4), rng.integers(shape[1], size=4), rng.random(4)
    given = FieldForcing(tuple(rng.random(4)), points, rng.random(shape))
    return make, weather, free, walls, given


@pytest.mark.parametrize("scheme", SCHEMES)
def test_it_agrees_with_plain_numpy(scheme):
    for seed in range(80):
        make, (wind, diffusion, decay, duration), free, walls, given = random_case(
            seed, scheme, any_wind=scheme == "upwind"
        )
        engine, substeps = make(1)
        expected, step = engine.field.copy(), duration / substeps
        drifts, spreads = [v * step / 0.5 for v in wind], [d * step / 0.25 for d in diffusion]
        for _ in range(2 * substeps):
            survival = np.exp(-decay * step)
            expected = substep(
                expected, free, walls, given.beyond, drifts, spreads, survival, scheme
            )
        engine.run(2, FieldForcing(given.beyond))
        np.testing.assert_allclose(engine.field, expected, atol=1e-13, rtol=0, err_msg=str(seed))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_wind_balances_and_gives_the_same_bits_however_the_work_is_cut(scheme):
    for seed in range(80):
        make, *_, given = random_case(seed, scheme, any_wind=True)
        (whole, _), (cut, _) = make(1), make(3)
        before, watched = whole.field.sum(), np.arange(0, whole.field.size, 13)
        samples = np.zeros((5, len(watched)))
        whole.run(5, given, AfterTicks(probes=(watched, samples)))
        given = given._replace(points=tuple(part[::-1] for part in given.points))
        for tick in range(5):
            cut.run(1, given)
            assert np.array_equal(cut.field.ravel()[watched], samples[tick])
        assert np.array_equal(whole.field, cut.field)
        assert np.array_equal(whole.ledger, cut.ledger), seed
        gained = whole.ledger[[ledger.EMITTED, *ledger.TALLIED], 0].sum()
        assert whole.field.sum() == pytest.approx(before + gained, rel=1e-13, abs=1e-13), seed
        assert whole.field.min() >= 0


@pytest.mark.parametrize("threads", [1, 3])
def test_the_closed_box_agrees_with_the_general_row_kernel(threads):
    """A decay that is given by cell keeps the same problem out of the closed box."""
    rng = np.random.default_rng(0)
    for shape in (1, 1), (1, 9), (9, 1), (70, 19):
        start, points = rng.random(shape), ([0], [0], [0.3])
        feed, ends = FieldForcing(points=points, areal=rng.random(shape)), []
        for decay in 0.2, np.full(shape, 0.2):
            engine = FieldTransport(start.copy(), None, Walls(), "upwind", 0.5, threads)
            engine.prepare(Faces(0.7, -0.4), Faces(0.1, 0.3), decay, 1.5)
            engine.run(7, feed)
            ends.append([*engine.field.ravel(), *engine.ledger[:, 0]])
        np.testing.assert_allclose(*ends, rtol=1e-13)


def test_limited_gives_the_same_bits_wherever_the_wind_turns():
    """Moved along a periodic grid, faces fall into other strips. One band takes deeper passes."""
    z, x = np.indices((260, 200))
    start = np.random.default_rng(0).random(x.shape) * (x % 7 > 2)
    given = start, 0.7 * np.sin(np.pi * (x / 100 + z / 130)), 0.7 * np.cos(np.pi * x / 100)

    def ending(shift, threads):
        field, u, w = np.roll(given, shift, axis=2)
        engine = FieldTransport(field, None, PERIODIC, "limited", 1.0, threads)
        engine.prepare(mean_faces(u, w, PERIODIC), Faces(0.01, 0.02), 0.0, 1.0)
        engine.run(25)
        return np.roll(engine.field, -shift, axis=1)

    field = ending(0, 1)
    assert np.array_equal(field, ending(13, 3))
    assert field.min() >= 0 and field.sum() == pytest.approx(start.sum(), rel=1e-13)


def orders(errors):
    return np.log2(np.divide(errors[:-1], errors[1:]))


def spiral_error(size, turning, widening, duration):
    """A Gaussian in the wind (ax − ωz, az + ωx), which turns it and widens it by exp(at)."""
    z, x = (np.indices((size, size)) + 0.5) * 2 / size - 1

    def exact(time):
        centre, scale = 0.3 * np.exp((widening + 1j * turning) * time), np.exp(widening * time)
        return np.exp(-(abs(x + 1j * z - centre) ** 2) / (0.03 * scale**2)) / scale**2

    walls = Walls(*4 * ["outflow"])
    engine = FieldTransport(exact(0), None, walls, "limited", 2 / size, 1)
    wind = mean_faces(widening * x - turning * z, widening * z + turning * x, walls)
    engine.prepare(wind, STILL, 0.0, duration)
    engine.run(1)
    return abs(engine.field - exact(duration)).mean()


@pytest.mark.parametrize("wind", [(1, 0, 2 * np.pi), (1, 0, 1), (0, 1, 0.3), (1, -0.5, 0.6)])
def test_limited_is_second_order_in_a_turning_or_divergent_wind(wind):
    assert orders([spiral_error(size, *wind) for size in (64, 128, 256)]).min() > 1.8


@pytest.mark.parametrize("scheme", SCHEMES)
def test_layers_in_series_pass_their_exact_flux(scheme):
    walls, layers = Walls("dirichlet", "dirichlet"), np.repeat([[1.0, 4.0]], 5, axis=1)
    engine = FieldTransport(np.zeros((1, 10)), None, walls, scheme, 1.0, 1)
    engine.prepare(STILL, harmonic_faces(layers, walls), 0.0, 400.0)
    engine.run(1, FieldForcing((1, 0, 0, 0)))
    assert 2 * (1 - engine.field[0, 0]) == pytest.approx(1.6 / 10, rel=1e-12)


@pytest.mark.parametrize("tick", [0.01, 10.0])
def test_sources_and_decay_give_the_exact_amount_at_any_tick(tick):
    decay, areal = np.array([[0.0, 0.5, 3.0]]), np.full((1, 3), 2.0)
    engine = FieldTransport(np.zeros((1, 3)), None, PERIODIC, "upwind", 1.0, 1)
    engine.prepare(STILL, STILL, decay, tick)
    engine.run(round(10 / tick), FieldForcing(points=([0], [1], [5.0]), areal=areal))
    np.testing.assert_allclose(engine.field[0], [20, -14 * np.expm1(-5), 2 / 3], rtol=1e-12)
    assert engine.ledger[ledger.EMITTED, 0] == pytest.approx(110, rel=1e-12)


def test_a_leak_shows_in_the_balance():
    """The two ends of a periodic axis are one face, so two values for it lose matter."""
    engine = FieldTransport(np.ones((1, 2)), None, PERIODIC, "upwind", 1.0, 1)
    engine.prepare(Faces(np.array([[0.0, 0.0, 0.5]]), 0.0), STILL, 0.1, 1.0)
    engine.run(1)
    assert engine.ledger[ledger.EXPECTED, 0] - engine.field.sum() == pytest.approx(0.5)


@pytest.mark.parametrize("walls", [Walls(), PERIODIC])
def test_slow_diffusion_gains_nothing_from_the_rounding_of_its_weights(walls):
    engine = FieldTransport(np.random.default_rng(0).random((1, 16)), None, walls, "upwind", 1.0, 1)
    before = engine.field.sum()
    engine.prepare(Faces(1e-4 / 3, 0.0), Faces(1e-4, 1e-4), 0.0, 1.0)
    engine.run(50_000)
    assert abs(engine.field.sum() / before - 1) < 1e-13


def test_the_row_kernel_depends_on_the_obstacles_that_stand_and_not_on_those_that_stood():
    start, cells = np.random.default_rng(0).random((9, 20)), np.array([3, 50])
    free = ~np.isin(np.arange(start.size), cells).reshape(start.shape)

    def ending(built_free, flips):
        engine = FieldTransport(start.copy(), built_free, Walls(), "upwind", 1.0, 1)
        engine.prepare(Faces(0.3, -0.2), Faces(0.1, 0.1), 0.05, 2.0)
        for _ in range(flips):
            engine.flip(cells)
        engine.run(5)
        return engine.field, engine.ledger

    np.testing.assert_equal(ending(None, 1), ending(free, 0))
    np.testing.assert_equal(ending(None, 2), ending(None, 0))
    np.testing.assert_equal(ending(free, 1), ending(None, 0))
