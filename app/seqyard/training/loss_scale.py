"""Loss scaling, which keeps small gradients from rounding to zero in float16 (Micikevicius et al. 2018)."""

from dataclasses import dataclass

_STEPS_TO_DOUBLE, _LARGEST = 2000, 2.0**24


@dataclass
class LossScale:
    """A gradient that overflows is computed again at half the scale, so no batch is skipped.

    One that overflows with no scaling at all has diverged.
    """

    value: float = 2.0**15
    steps: float = 0  # Since it last changed

    def lower(self) -> bool:
        """After an overflow. Returns whether another try is worth it."""
        if self.value <= 1:
            return False
        self.value, self.steps = self.value / 2, 0
        return True

    def held(self) -> None:
        self.steps += 1
        if self.steps >= _STEPS_TO_DOUBLE:
            self.value, self.steps = min(2 * self.value, _LARGEST), 0
