"""One step of training: from one batch or several to new weights."""

from autograd_nn.training.step.update import Clip, TrainingStep

__all__ = ["Clip", "TrainingStep"]
