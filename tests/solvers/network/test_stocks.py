import copy

import numpy as np
import pytest

import wardian
from wardian.solvers import Context, Grid
from wardian.solvers.contract.rounding_carry import RoundingCarry
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.surface import Surface, SurfaceConfig

FIELD = np.arange(1.0, 7.0).reshape(2, 3)
OWNERS = {
    "pool.food": {"pool": {"resources": {"food": {"initial": FIELD, "diffusion": 0}}}},
    "surface": {"surface": {"initial": FIELD, "diffusion": 0, "decay": 0}},
}


def eating(stock, **more):
    return {
        "rtol": 1e-9,
        "species": {
            "food": {"stock": stock, "contains": {"C": 1}},
            "eater": {"contains": {"C": 1}},
        },
        "reactions": {"meal": {"equation": "food -> eater", "k": 0.1}},
    } | more


def run(stock, network=None, stepping="adaptive"):
    blocks = OWNERS[stock] | {"network": network or eating(stock)}
    settings = {"ticks": 10, "grid": {"nx": 3, "nz": 2}, "stepping": stepping}
    return wardian.run(settings | {"processes": [*blocks]} | blocks)


@pytest.mark.parametrize("stepping", ["adaptive", "fixed"])
@pytest.mark.parametrize("stock", OWNERS)
def test_what_the_network_eats_leaves_its_owner(stock, stepping):
    last = run(stock, stepping=stepping).isel(tick=-1)
    left = last[f"{stock.partition('.')[0]}_concentration"].squeeze()
    np.testing.assert_allclose(left, FIELD / np.e, rtol=2e-7)
    eaten = last.network_concentration.sel(species="eater")
    np.testing.assert_allclose(eaten, FIELD * (1 - 1 / np.e), rtol=1e-8)


def test_a_meal_too_small_for_float32_is_not_lost():
    slow = eating("pool.food", reactions={"meal": {"equation": "food -> eater", "k": 1e-9}})
    eaten = run("pool.food", slow).network_concentration.sel(species="eater")[-1]
    np.testing.assert_allclose(eaten, FIELD * 1e-8, rtol=1e-6)


@pytest.mark.parametrize("stock", OWNERS)
def test_a_leak_on_the_way_to_a_stock_fails_the_run(stock, monkeypatch):
    settle = RoundingCarry.settle

    def leaking(tab):
        tab.debts *= 1 - 1e-6
        settle(tab)

    monkeypatch.setattr(RoundingCarry, "settle", leaking)
    with pytest.raises(wardian.RunFailed, match="network_food"):
        run(stock, stepping="fixed")


@pytest.mark.parametrize("address", ["surface", "surface_concentration", "surface.concentration"])
@pytest.mark.parametrize(("stepping", "decay"), [("fixed", 1), ("adaptive", np.log(2))])
def test_a_parameter_follows_another_block(address, stepping, decay):
    """The dose is a sum over ticks, or an integral."""
    result = wardian.run(
        {
            "stepping": stepping,
            "rtol": 1e-12,
            "ticks": 4,
            "grid": {"nx": 3, "nz": 2},
            "processes": ["surface", "network"],
            "surface": {"initial": FIELD, "diffusion": 0, "decay": float(np.log(2))},
            "network": {
                "species": {"dose": {"change": "c"}},
                "parameters": {"c": {"from": address}},
            },
        }
    )
    np.testing.assert_allclose(
        result.network_concentration[-1, 0], FIELD * 15 / 16 / decay, rtol=1e-12
    )


@pytest.mark.parametrize("address", ["network_time", "network_amount.age"])
@pytest.mark.parametrize(("stepping", "total"), [("fixed", 1 + 2 + 3 + 4), ("adaptive", 4**2 / 2)])
def test_a_box_follows_a_number(address, stepping, total):
    box = {"species": {"a": {"change": "n"}}, "parameters": {"n": {"from": address}}}
    blocks = {"network": {"species": {"age": {"change": 1}}}, "network_2": box}
    result = wardian.run({"ticks": 4, "processes": [*blocks], "stepping": stepping} | blocks)
    assert result.network_2_concentration[-1, 0] == pytest.approx(total)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"space": "box"}, "food.stock = 'surface': needs the stock and the network on the grid"),
        ({"parameters": {"c": {"from": "surface_concentraton"}}}, "'surface_concentration'"),
        ({"parameters": {"c": {"from": "flora_light"}}}, "does not begin with a block"),
        (
            {"species": {"food": {"stock": "surface", "initial": 1}, "eater": {}}},
            "food.initial: is up to surface",
        ),
        (
            {"species": {"food": {"stock": "surface"}, "eater": {"stock": "surface"}}},
            "is already the species",
        ),
    ],
)
def test_a_wrong_link_is_refused(change, message):
    with pytest.raises(wardian.InputError, match=message):
        run("surface", eating("surface", **change))


def test_a_copy_goes_on_to_the_same_bits():
    grid = Grid(nx=3, nz=2)
    surface = Surface(SurfaceConfig(**OWNERS["surface"]["surface"]), grid)
    context = Context(partners={"surface": surface})
    network = Network(NetworkConfig(**eating("surface")), grid, context)
    network.advance(3)
    twin = copy.deepcopy(network)
    for each in network, twin:
        each.advance(3)
    np.testing.assert_equal(twin.state(), network.state())
    assert twin.budgets() == network.budgets()
