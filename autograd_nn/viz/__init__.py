"""Graph drawings and plots. Each plot takes matplotlib axes as `ax`, and returns them."""

from autograd_nn.viz.axes import COLOURS
from autograd_nn.viz.classes import plot_confusion_matrix, plot_decision_boundary
from autograd_nn.viz.curves import plot_curves
from autograd_nn.viz.graph import Drawing, draw
from autograd_nn.viz.histograms import plot_activations, plot_gradients
from autograd_nn.viz.images import plot_feature_maps, plot_filters
from autograd_nn.viz.paths import plot_paths

__all__ = [
    "COLOURS",
    "Drawing",
    "draw",
    "plot_activations",
    "plot_confusion_matrix",
    "plot_curves",
    "plot_decision_boundary",
    "plot_feature_maps",
    "plot_filters",
    "plot_gradients",
    "plot_paths",
]
