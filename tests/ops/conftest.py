import pytest

from autograd_nn.core import tensor


@pytest.fixture(autouse=True)
def rules_get_only_what_they_declare(monkeypatch):
    """Even for these small arrays, so that a wrong `reads` shows."""
    monkeypatch.setattr(tensor, "SMALL", 0)
