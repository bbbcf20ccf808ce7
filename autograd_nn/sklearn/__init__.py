"""Multi-layer perceptrons that take the place of scikit-learn's, trained by `ag.fit`."""

from autograd_nn.sklearn.classifier import MLPClassifier
from autograd_nn.sklearn.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
