"""What `seqyard check` asks of a mixer: that it is causal, blind to padding, and the same in pieces."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import keras
import numpy as np
from keras import ops

from seqyard.backend import Compiled, Tensor, build_by, for_few_calls
from seqyard.data.batch import Array
from seqyard.errors import InputError
from seqyard.models.layers.blocks import first_state, make_mixer, run_mixer
from seqyard.models.stack_settings import StackSettings
from seqyard.plugin.adapters import preserved_random_state

_ROWS, _STEPS = 3, 70  # More than a usual chunk, and no multiple of one


class MixerTrial:
    """A new copy of a stack's mixer, and random inputs. Each check returns what it found, or raises."""

    def __init__(self, settings: StackSettings, name: str, steps: int = _STEPS) -> None:
        self._cuts = 1, 2, steps // 2 + 2
        self._name, rng = name, np.random.default_rng(0)
        self._x, self._other = rng.normal(size=(2, _ROWS, steps, settings.units)).astype(np.float32)
        with preserved_random_state():
            keras.utils.set_random_seed(0)
            self.mixer = make_mixer(settings, name)
            build_by(lambda: run_mixer(self.mixer, ops.convert_to_tensor(self._x[:, :2])))
        for weight in self.mixer.trainable_weights:
            if not (values := weight.numpy()).any():  # Zeros would hide a fault behind them.
                weight.assign(rng.normal(0, 0.1, values.shape))

    def checks(self) -> dict[str, Callable[[], str]]:
        return {"causal": self.causal, "padding": self.padding, "pieces": self.pieces, "graph": self.graph}

    def causal(self) -> str:
        for training in (False, True):
            whole = self._outputs(self._x, training) if training else self._whole
            for cut in self._cuts[::2]:
                changed = np.concatenate([self._x[:, :cut], self._other[:, cut:]], axis=1)
                if (step := _first_difference(self._outputs(changed, training)[:, :cut], whole)) is not None:
                    raise InputError(
                        f"{'in training, ' * training}the output of {self._name} at step {step} changes with "
                        f"the inputs from step {cut} on, so it reads ahead. Pad a convolution on the left, "
                        "mask attention, and take no mean or norm over the steps, as BatchNormalization does."
                    )
        return "no output depends on a later step"

    def padding(self) -> str:
        if _first_difference(self._outputs(self._x[1:2]), self._whole[1:2]) is not None:
            raise InputError(
                f"{self._name} gives a row other outputs alone than in a batch, so it mixes the rows. "
                "Look for a sum over the first axis, or a reshape where a transpose is needed."
            )
        if (step := _first_difference(self._outputs(self._x[:, : self._cuts[-1]]), self._whole)) is not None:
            raise InputError(
                f"the output of {self._name} at step {step} changes when steps are added at the end, so "
                "padding would change it. Nothing may depend on the number of steps, or on a later one."
            )
        return "a row gives the same outputs alone as in a padded batch"

    def pieces(self) -> str:
        """The rows change places between pieces, as they do in a beam search."""

        def in_pieces(x: Tensor) -> Any:
            state = first = tuple(keras.tree.flatten(first_state(self.mixer, _ROWS, fixed_size=True)))
            found = []
            for turn, (start, stop) in enumerate(pairwise((0, *self._cuts, x.shape[1]))):
                outputs, state = run_mixer(self.mixer, ops.roll(x[:, start:stop], turn, 0), state)
                found.append(ops.roll(outputs, -turn, 0))
                state = tuple(ops.roll(part, 1, 0) for part in state)
            return ops.concatenate(found, axis=1), first, state

        whole = self._whole
        outputs, *states = for_few_calls(in_pieces, self.mixer.variables)(self._x)
        if (step := _first_difference(outputs, whole)) is not None:
            raise InputError(
                f"read in pieces that begin at the steps {[0, *self._cuts]}, {self._name} gives other "
                f"outputs from step {step} on. `call` should start from the state that it is given, and "
                "return all that later steps need, such as a position or a convolution's last inputs."
            )
        first, last = ([list(part.shape[1:]) for part in state] for state in states)
        size = f"of {sum(map(math.prod, first)):,} numbers" if first == last else "that grows"
        return f"it gives the same outputs whole or in pieces, with a state {size}"

    def graph(self) -> str:
        """As an export has it, where the numbers of rows and steps are not known."""
        whole, variables = self._whole, self.mixer.variables
        run = Compiled(lambda x: run_mixer(self.mixer, x)[0], any_length=True, variables=variables)
        try:
            found = run(self._x)
        except InputError:
            raise
        except Exception as error:
            cause = str(error.__context__ or error).strip().splitlines()[0]
            raise InputError(
                f"{self._name} fails in a graph: {cause}. There x.shape holds None for B and T, so use "
                "ops.shape(x), and give no tensor to NumPy."
            ) from error
        if _first_difference(found, whole) is not None:
            raise InputError(f"{self._name} gives other outputs in a graph than outside one.")
        return "it runs in a graph, for any number of rows and steps"

    @cached_property
    def _whole(self) -> Array:
        whole = self._outputs(self._x)
        if not np.isfinite(whole).all():
            step = np.argwhere(~np.isfinite(whole))[:, 1].min()
            raise InputError(f"on random inputs, the output of {self._name} is not finite at step {step}.")
        if _first_difference(self._outputs(self._x), whole) is not None:
            raise InputError(
                f"{self._name} gives other outputs the second time. Keep what it remembers in the state, "
                "not in an attribute, and draw random numbers only in training."
            )
        return whole

    def _outputs(self, x: Array, training: bool = False) -> Array:
        """The scope keeps the seeds as they are, so dropout drops the same values each time."""

        def run(x: Tensor) -> Tensor:
            with keras.StatelessScope([(one, ops.convert_to_tensor(one)) for one in self.mixer.variables]):
                return run_mixer(self.mixer, x, training=training)[0]

        return np.asarray(for_few_calls(run, self.mixer.variables)(x))


def _first_difference(found: Array, whole: Array) -> int | None:
    """The first step at which `found` is not the beginning of `whole`, beyond rounding."""
    wanted = whole[:, : found.shape[1]]
    differs = ~np.isclose(found, wanted, rtol=1e-3, atol=1e-3 * np.abs(wanted).mean())
    return int(np.argwhere(differs)[:, 1].min()) if differs.any() else None
