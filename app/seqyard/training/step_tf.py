"""Another name for `training.step`, which programs may import."""

from seqyard.training.step import StepResult as StepResult
from seqyard.training.step import TrainStep as TrainStep
