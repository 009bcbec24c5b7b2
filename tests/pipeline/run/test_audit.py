import math
from dataclasses import replace

import numpy as np
import pytest

import wardian
from wardian import InputError, RunFailed, WardianWarning
from wardian.solvers.contract.budget import BudgetTable
from wardian.solvers.surface import Surface
from wardian.solvers.transfer import Transfer

COUPLED = {
    "ticks": 4,
    "grid": {"nx": 3, "nz": 3},
    "processes": ["surface", "transfer", "surface_b"],
    "surface": {"initial": 1},
    "transfer": {"from": "surface", "to": "surface_b", "rate": 0.1},
}
WARN = "conservation.on_violation=warn"


@pytest.fixture
def misstate(monkeypatch):
    """Makes the surface's budget show an error at the given ticks, and at no other."""

    def plant(error, ticks):
        budgets = Surface.budgets

        def misstated(self):
            stock = 1 - error if self.tick in ticks else 1.0
            return {
                name: replace(budget, initial=1.0, stock=stock, flows={}, scale=1.0, tolerance=1e-9)
                for name, budget in budgets(self).items()
            }

        monkeypatch.setattr(Surface, "budgets", misstated)

    return plant


@pytest.fixture
def misbook(monkeypatch):
    """Makes the transfer claim a share more than it has passed to each partner."""

    def plant(share):
        exchanges = Transfer.exchanges

        def misbooked(self):
            return {
                partner: {
                    item: (1 + share) * (sum(amount) if isinstance(amount, tuple) else amount)
                    for item, amount in items.items()
                }
                for partner, items in exchanges(self).items()
            }

        monkeypatch.setattr(Transfer, "exchanges", misbooked)

    return plant


def test_two_entries_that_differ_by_more_than_1e_10_fail_the_run(misbook):
    misbook(3e-10)
    with pytest.raises(RunFailed, match=r"transfer disagrees with surface .* in tick 1") as failure:
        wardian.run(COUPLED)
    result = failure.value.dataset
    assert result.conservation_status == "failed"
    assert result.conservation_max_error == pytest.approx(1.5e-10, rel=1e-3, abs=0)
    error = result.exchange_error.sel(exchange="transfer.surface").values
    assert error == pytest.approx([0, 1.5e-10], rel=1e-3, abs=0)


def test_two_entries_that_differ_by_less_pass(misbook):
    misbook(1e-10)
    result = wardian.run(COUPLED)
    assert result.conservation_status == "passed"
    assert result.conservation_max_error == result.budget_error.max()


@pytest.mark.parametrize("tick", [0, 4, 5])
@pytest.mark.parametrize("error", [1.1e-9, -1.1e-9, math.nan])
def test_every_snapshot_is_audited_against_the_tolerance_itself(misstate, tick, error):
    misstate(error, [tick])
    ticks = {0: "tick 0", 4: "ticks 3 to 4", 5: "tick 5"}[tick]
    with pytest.raises(RunFailed, match=f"surface_mass in {ticks}:") as failure:
        wardian.run("trail", ["ticks=5", "output.every=2"])
    assert failure.value.dataset.tick[-1] == tick


def test_an_error_just_within_tolerance_passes_and_is_recorded(misstate):
    misstate(0.9e-9, [1])
    result = wardian.run("trail", ["ticks=2"])
    assert result.conservation_status == "passed"
    assert result.budget_residual.values.ravel() == pytest.approx([0, -0.9e-9, 0], abs=1e-15)
    assert result.budget_error.values.ravel() == pytest.approx([0, 0.9e-9, 0], abs=1e-15)


def test_a_violation_that_heals_is_told_once_and_still_fails_the_audit(misstate):
    misstate(1e-3, [1, 2])
    with pytest.warns(WardianWarning) as told:
        result = wardian.run("trail", ["ticks=4", WARN])
    assert len(told) == 1
    assert result.conservation_status == "failed"
    assert result.conservation_surface_mass_max_error == pytest.approx(1e-3)
    assert result.conservation_surface_mass_residual == 0


def test_resuming_does_not_forget_a_violation(command, misstate):
    misstate(1e-3, [1])
    command("ticks=3", "output.every=1", WARN, "hydra.run.dir=run")
    result = command("resume", "run", "ticks=5").dataset
    assert result.conservation_status == "failed"
    assert result.conservation_max_error == pytest.approx(1e-3)


def test_a_tolerance_holds_for_its_own_budget_alone(misstate):
    misstate(1e-3, [1])
    with pytest.raises(RunFailed) as failure:
        wardian.run(COUPLED, ["conservation.tolerance.surface_mass=0.01"])
    assert str(failure.value).startswith("surface_b broke")
    assert failure.value.dataset.conservation_surface_mass_tolerance == 0.01
    with pytest.raises(InputError, match="did you mean 'surface_mass'"):
        wardian.run("trail", ["conservation.tolerance.surface_mas=1"])


def test_a_table_of_budgets_has_the_errors_of_each_to_the_bit():
    random = np.random.default_rng(0)
    terms = random.choice([0, 1e-310, 0.1, -0.3, 7e15, 1e308, np.inf, np.nan], (6, 400))
    terms[:, 200:] = random.normal(size=(6, 200))
    terms[2] = abs(terms[2])
    table = BudgetTable({str(n): n for n in range(400)}, ["a", "b", "c"], terms, 1e-10)
    each = [(budget.residual, budget.error) for budget in table.values()]
    np.testing.assert_array_equal(np.transpose(table.imbalances()), each)
