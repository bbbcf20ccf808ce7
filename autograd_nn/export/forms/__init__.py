"""The ONNX form of each op that has one. Importing a family fills the tables."""

from autograd_nn.export.forms import arithmetic, layers, moving, sampling
from autograd_nn.export.forms.table import EXPANSIONS, FORMS

__all__ = ["EXPANSIONS", "FORMS", "arithmetic", "layers", "moving", "sampling"]
