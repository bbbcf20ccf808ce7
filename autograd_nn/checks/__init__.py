"""Checks of gradients.

`differences` compares claimed derivatives with finite differences. `graph` (`gradcheck`), `layers`
(`check_layer`) and `by_hand` (`check_gradient`) build on that, name `mistakes` and give a `report`.
"""

from autograd_nn.checks.anomaly.detection import AnomalyError, detect_anomaly
from autograd_nn.checks.by_hand import check_gradient
from autograd_nn.checks.experiments import (
    NumericalGradient,
    StepSweep,
    TaylorTest,
    numerical_gradient,
    step_sweep,
    taylor_test,
)
from autograd_nn.checks.graph.check import gradcheck
from autograd_nn.checks.layers.check import check_layer
from autograd_nn.checks.properties import property_test
from autograd_nn.checks.report import Culprit, Cut, Entry, GradcheckError, Report, Row

__all__ = [
    "AnomalyError",
    "Culprit",
    "Cut",
    "Entry",
    "GradcheckError",
    "NumericalGradient",
    "Report",
    "Row",
    "StepSweep",
    "TaylorTest",
    "check_gradient",
    "check_layer",
    "detect_anomaly",
    "gradcheck",
    "numerical_gradient",
    "property_test",
    "step_sweep",
    "taylor_test",
]
