"""The errors that the engine raises."""


class ShapeError(ValueError):
    """An array's shape does not fit the operation."""


class GraphError(RuntimeError):
    """The graph cannot give the gradient that was asked for."""


class GraphCutError(GraphError, TypeError):
    """A tensor that requires grad was about to leave the graph without anyone asking for that."""


class StateError(ValueError, RuntimeError):
    """A state dict does not fit the model or optimizer that it was given to."""
