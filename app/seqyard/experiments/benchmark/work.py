"""A benchmark's trials, each of which either trains a run or scores one.

The first seed is trained at every rate, and the others at the rate that was best on the validation split.
Only the runs at that rate are scored.
"""

import gc
import json
import math
import statistics
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqyard.api.load import load
from seqyard.api.train import train
from seqyard.errors import BelowBaseline, CheckFailed, InputError, Interrupted
from seqyard.experiments.benchmark.plan import Pairing
from seqyard.experiments.benchmark.records import require_same
from seqyard.experiments.benchmark.results import Point, Result
from seqyard.experiments.benchmark.scores import scores_of
from seqyard.lazy import backend
from seqyard.spelling import option
from seqyard.training.plan import rank
from seqyard.training.setup import as_trial

if TYPE_CHECKING:
    from seqyard.experiments.study import Trials

Outcome = dict[str, Any]  # A training's `rank` on validation data, a run's `Scores`, or an `error`


class Work:
    """A trial's settings are its task, model, rate and seed, and `scoring` if it scores.

    `options` are those of `train`.
    """

    def __init__(
        self, folder: Path, trials: "Trials", pairings: Sequence[Pairing], seeds: int, options: dict[str, Any]
    ) -> None:
        self._folder, self._trials, self._seeds, self._options = folder, trials, seeds, options
        self._pairings = {(pairing.task, pairing.model): pairing for pairing in pairings}
        self._outcomes: dict[str, Outcome] = {}
        self._warned: set[str] = set()
        # A model that has only ever diverged is tried again, as its code may have been mended.
        ended = self._ended()
        working = {_names(trial) for trial in ended if trial.user_attrs["state"] == "finished"}
        self._forgotten = {trial.number for trial in ended if _names(trial) not in working}

    def due(self) -> list[dict[str, Any]]:
        """The settings of the trials that can begin and have not ended."""
        told = (trial.user_attrs for trial in self._ended() if trial.number not in self._forgotten)
        self._outcomes = {_key(one["settings"]): one["outcome"] for one in told}
        return [settings for settings in self._wanted() if not self._outcome(settings)]

    def require_same_code(self) -> None:
        """A run whose model has since been edited refuses to load."""
        for pairing in self._pairings.values():
            if checkpoint := min(pairing.folder.glob("*/checkpoints/index.json"), default=None):
                try:
                    load(checkpoint.parents[1], plugins=self._options["plugins"])
                except InputError as error:
                    raise InputError(
                        f"{error}\nTo benchmark a changed model, "
                        f"give it another name or another {option('run')}."
                    ) from None

    def do(self, trial: Any) -> str:
        """Returns a line of progress."""
        settings, pairing = trial.user_attrs["settings"], self._pairings[_names(trial)]
        for key, record in pairing.records.items():  # Another process may have stored its own meanwhile.
            require_same(self._folder, key, self._trials.shared(key, record), record["definition"])
        rate, seed, state = settings["rate"], settings["seed"], "finished"
        try:
            with backend.graphs_released(), as_trial(), self._warning_once():
                outcome, said = (self._score if "scoring" in settings else self._train)(pairing, rate, seed)
        except Interrupted as stop:
            stop.advice = stop.advice and "Give the same command to continue."
            raise
        except CheckFailed as error:
            state, outcome, said = "diverged", {"error": str(error).splitlines()[0]}, "diverged"
        gc.collect()
        trial.set_user_attr("outcome", outcome)
        self._trials.tell(trial, state, outcome.get("rank", [None])[0])
        due = len(self.due())
        count = sum(len(one.rates) + 2 * self._seeds - 1 for one in self._pairings.values())
        place = f"{len(list(self._wanted())) - due}/{count}"
        return f"{place} {pairing.model} on {pairing.task}, rate {rate:g}, seed {seed}: {said}"

    def results(self) -> list[Result]:
        return [self._result(one, seed) for one in self._pairings.values() for seed in self._seeds_of(one)]

    def _train(self, pairing: Pairing, rate: float, seed: int) -> tuple[Outcome, str]:
        run = train(
            config=pairing.config,
            run=pairing.run(rate, seed),
            seed=seed,
            overrides={"optimizer.learning_rate": rate},
            resume=True,
            quiet=True,
            **{"data": pairing.data, **self._options},
        )
        metric = pairing.metric
        said = f"validation {metric.name} {run.metrics.get(metric.name, math.nan):{metric.style}}"
        return {"rank": rank(run.metrics, run.settings.training)}, said

    def _score(self, pairing: Pairing, rate: float, seed: int) -> tuple[Outcome, str]:
        run, asked = load(pairing.run(rate, seed), plugins=self._options["plugins"]), pairing.scoring
        data = pairing.data if "files" in asked else ()  # The test files may be newer than the run.
        scores = scores_of(run, asked["split"], asked["harder"], asked["examples"], data)
        values = (value for value in (scores["value"], scores["value_beyond"]) if value is not None)
        return scores, "scored " + ", beyond ".join(f"{value:{pairing.metric.style}}" for value in values)

    @contextmanager
    def _warning_once(self) -> Iterator[None]:
        """Every run would repeat what it finds in the data. That a model has not learnt is in the table."""
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
            warnings.simplefilter("ignore", BelowBaseline)
            yield
        for warning in caught:
            if str(warning.message) not in self._warned:
                self._warned.add(str(warning.message))
                warnings.warn(warning.message, stacklevel=1)

    def _ended(self) -> list[Any]:
        return [trial for trial in self._trials.trials if "state" in trial.user_attrs]

    def _seeds_of(self, pairing: Pairing) -> range:
        return range(first := pairing.config["training"]["seed"], first + self._seeds)

    def _wanted(self) -> Iterator[dict[str, Any]]:
        """The settings of all trials, as far as they are known yet."""
        for pairing in self._pairings.values():
            first, *_ = seeds = self._seeds_of(pairing)
            yield from (_settings(pairing, rate, first) for rate in pairing.rates)
            if best := self._best_rate(pairing):
                trainings = [_settings(pairing, best, seed) for seed in seeds]
                yield from trainings[1:]
                yield from (
                    one | {"scoring": pairing.scoring} for one in trainings if "rank" in self._outcome(one)
                )

    def _outcome(self, settings: Mapping[str, Any]) -> Outcome:
        return dict(self._outcomes.get(_key(settings), {}))

    def _first_outcomes(self, pairing: Pairing) -> dict[float, Outcome]:
        first = self._seeds_of(pairing)[0]
        return {rate: self._outcome(_settings(pairing, rate, first)) for rate in pairing.rates}

    def _best_rate(self, pairing: Pairing) -> float | None:
        """None until all have been tried, or if all diverged."""
        outcomes = self._first_outcomes(pairing)
        ranks = {rate: outcome["rank"] for rate, outcome in outcomes.items() if "rank" in outcome}
        return best_rate(pairing.rates, ranks, pairing.flawless) if ranks and all(outcomes.values()) else None

    def _result(self, pairing: Pairing, seed: int) -> Result:
        if rate := self._best_rate(pairing):
            training = _settings(pairing, rate, seed)
            scores = self._outcome(training | {"scoring": pairing.scoring}) or self._outcome(training)
        else:
            scores = self._first_outcomes(pairing)[pairing.rates[0]]
        points = [Point(**point) for point in scores.pop("by_length", ())]
        return Result(
            **{"weights": pairing.weights, **scores},
            by_length=points,
            task=pairing.task,
            model=pairing.model,
            seed=seed,
            units=pairing.config["model"].get("units"),
            learning_rate=rate,
            rates=pairing.rates,
            metric=pairing.metric.name,
            split=pairing.scoring["split"],
            run=str(pairing.run(rate, seed)) if rate else None,
        )


def best_rate(rates: Sequence[float], ranks: Mapping[float, list[float]], flawless: float) -> float:
    """Of several rates that make no mistake, the middle one.

    The loss would nearly always choose the highest of those, at which other seeds are likeliest to fail.
    """
    tied = [at for at, rate in enumerate(rates) if rate in ranks and ranks[rate][0] == flawless]
    if not tied:
        return min(ranks, key=ranks.__getitem__)
    middle, centre = statistics.median(tied), (len(rates) - 1) / 2
    return rates[min(tied, key=lambda at: (abs(at - middle), abs(at - centre), ranks[rates[at]]))]


def _settings(pairing: Pairing, rate: float, seed: int) -> dict[str, Any]:
    return {"task": pairing.task, "model": pairing.model, "rate": rate, "seed": seed}


def _names(trial: Any) -> tuple[str, str]:
    return trial.user_attrs["settings"]["task"], trial.user_attrs["settings"]["model"]


def _key(settings: Mapping[str, Any]) -> str:
    return json.dumps(settings, sort_keys=True)
