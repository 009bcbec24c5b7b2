"""Draws from the posterior with emcee, in rounds, until ArviZ's diagnostics are good."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from wardian.pipeline.jobs.journal import Rows
from wardian.pipeline.studies.fit.lockstep import Ask, in_lockstep
from wardian.pipeline.studies.fit.objective import Objective, Tally
from wardian.solvers.compiler.arrays import Floats

ENSEMBLES, MOST_ROUNDS = 4, 24
LARGEST_R_HAT, LEAST_EFFECTIVE_SAMPLES = 1.01, 1000
_DRAWS = 128
"""What each walker keeps of a round. The steps between two double every few rounds."""
_ROUNDS_PER_DOUBLING = 4
_TAIL_FREEDOM = 5


@dataclass(frozen=True)
class Round:
    """A task is one ensemble's steps. Ensembles share no walker, so each checks the others."""

    objective: Objective
    seed: int
    centre: Floats
    covariance: Floats
    """With `centre`, what is known of the posterior so far, in unit coordinates."""
    batch_size: int
    least_batch: int
    number: int = 0
    walkers: Floats | None = None
    """On (ensemble, walker, parameter), where the round before left them."""
    count = ENSEMBLES

    def work(self, indices: range) -> Rows:
        tally = Tally()
        ensembles = [functools.partial(self._walk, index) for index in indices]
        ask: Any = functools.partial(self.objective.log_densities, tally=tally)
        return {"draws": np.array(in_lockstep(ensembles, ask))} | tally.as_rows(len(indices))

    def after(self, draws: Floats) -> Self:
        """The next, given this one's draws on (ensemble, walker, draw, parameter)."""
        late = draws[:, :, _DRAWS // 4 :].reshape(-1, draws.shape[-1])
        # The trace of the old covariance keeps the new one positive, should no walker have moved.
        covariance = np.cov(late.T) + 1e-9 * np.diag(np.diag(self.covariance))
        known: dict[str, Any] = {"centre": late.mean(axis=0), "covariance": covariance}
        return replace(self, number=self.number + 1, walkers=draws[:, :, -1], **known)

    def _walk(self, ensemble: int, ask: Ask[float]) -> Floats:
        import emcee

        random = np.random.RandomState(np.random.MT19937([self.seed, self.number, ensemble]))
        walkers = self._scatter(random, ask) if self.walkers is None else self.walkers[ensemble]
        # Differential evolution follows any shape, and its full step leaps between modes. Draws
        # that ignore the walker's place mix at once where the posterior is nearly normal.
        moves = [
            (emcee.moves.MHMove(self._independent), 0.5),
            (emcee.moves.DEMove(sigma=0.3), 0.35),
            (emcee.moves.DEMove(sigma=0.3, gamma0=0.5 / math.sqrt(len(self.centre))), 0.1),
            (emcee.moves.DEMove(gamma0=1.0), 0.05),
        ]
        sampler = emcee.EnsembleSampler(*walkers.shape, ask, moves=moves, vectorize=True)
        state = emcee.State(walkers, random_state=random.get_state())
        thinning = _thinning(self.number)
        with np.errstate(all="ignore"):
            sampler.run_mcmc(state, _DRAWS, thin_by=thinning, skip_initial_state_check=True)
        return np.asarray(sampler.get_chain().swapaxes(0, 1))

    def _scatter(self, random: np.random.RandomState, ask: Ask[float]) -> Floats:
        """Wider than the posterior, but each is drawn back from where that has no weight."""
        size = len(self.centre)
        centre = np.clip(self.centre, 1e-12, 1 - 1e-12)
        ways = 1.5 * random.standard_normal((max(8, 2 * size + 2), size)) @ self._factors[0].T
        lowest = ask(centre[None])[0] - 3 * size - 10
        for _ in range(40):
            walkers = 1 - np.abs(1 - np.abs(centre + ways) % 2)  # Mirrored at the bounds.
            if not (lost := ~(np.asarray(ask(walkers)) > lowest)).any():
                break
            ways[lost] /= -2
        return np.asarray(walkers)

    @functools.cached_property
    def _factors(self) -> tuple[Floats, Floats]:
        """L, with LLᵀ the covariance, and its inverse."""
        deviations = np.sqrt(np.diag(self.covariance))
        variances, axes = np.linalg.eigh(self.covariance / np.outer(deviations, deviations))
        lengths = np.sqrt(np.maximum(variances, 1e-15))
        return deviations[:, None] * axes * lengths, (axes / lengths).T / deviations

    def _independent(self, walkers: Floats, random: np.random.RandomState) -> tuple[Floats, Floats]:
        """Proposals from Student's t, and the logarithms of their Hastings ratios."""
        root, inverse = self._factors
        new = random.standard_normal(walkers.shape)
        new /= np.sqrt(random.chisquare(_TAIL_FREEDOM, (len(walkers), 1)) / _TAIL_FREEDOM)
        old = (walkers - self.centre) @ inverse.T
        ratios = (_TAIL_FREEDOM + (new**2).sum(axis=1)) / (_TAIL_FREEDOM + (old**2).sum(axis=1))
        return self.centre + new @ root.T, (_TAIL_FREEDOM + len(self.centre)) / 2 * np.log(ratios)


@dataclass(frozen=True)
class Chains:
    units: Floats
    """On (chain, draw, parameter). Each walker is a chain."""
    values: Floats
    rounds: int

    @functools.cached_property
    def r_hat(self) -> Floats:
        """Rank-normalised, over split chains."""
        return self._diagnostic("rhat")

    @functools.cached_property
    def effective_samples(self) -> Floats:
        return self._diagnostic("ess", method="bulk")

    @functools.cached_property
    def are_good(self) -> bool:
        """The ends of an interval need effective samples in the tails too."""
        return bool(
            (self.r_hat <= LARGEST_R_HAT).all()
            and (self.effective_samples >= LEAST_EFFECTIVE_SAMPLES).all()
            and (
                self._diagnostic("ess", method="tail", prob=(0.025, 0.975))
                >= LEAST_EFFECTIVE_SAMPLES
            ).all()
        )

    def columns(self) -> dict[str, Any]:
        low, high = np.quantile(self.values, [0.025, 0.975], axis=(0, 1))
        return {
            "estimate_low": low,
            "estimate_high": high,
            "chain": np.arange(self.values.shape[0]),
            "draw": np.arange(self.values.shape[1]),
            "posterior": self.values,
            "r_hat": self.r_hat,
            "effective_samples": self.effective_samples,
            "chains_converged": self.are_good,
            "sampling_rounds": self.rounds,
        }

    def _diagnostic(self, name: str, **options: Any) -> Floats:
        from arviz_stats.base import array_stats

        with np.errstate(all="ignore"):
            return np.asarray(getattr(array_stats, name)(self.values, 0, 1, **options))


def sample(first: Round, do: Callable[[Round], Rows], goes_on: Callable[[int], bool]) -> Chains:
    """`goes_on` is told how many rounds are done, as long as the chains are not yet good."""
    current, rounds = first, []
    while True:
        rounds.append(do(current)["draws"])
        units = _after_warm_up(rounds)
        chains = Chains(units, first.objective.cube.values(units), len(rounds))
        # The first round is all warm-up, unless there is no time for another.
        is_over = len(rounds) > 1 and chains.are_good
        if is_over or len(rounds) == MOST_ROUNDS or not goes_on(len(rounds)):
            return chains
        current = current.after(rounds[-1])


def _thinning(number: int) -> int:
    return 1 << number // _ROUNDS_PER_DOUBLING


def _after_warm_up(rounds: Sequence[Floats]) -> Floats:
    """The rounds after the first quarter of all steps, thinned alike."""
    thinnings = np.array([_thinning(number) for number in range(len(rounds))])
    first = min(int(np.searchsorted(thinnings.cumsum(), thinnings.sum() / 4)) + 1, len(rounds) - 1)
    strides = thinnings[-1] // thinnings
    kept = [rounds[n][:, :, strides[n] - 1 :: strides[n]] for n in range(first, len(rounds))]
    joined = np.concatenate(kept, axis=2)
    return joined.reshape(-1, *joined.shape[2:])
