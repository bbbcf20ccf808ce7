import pytest

import autograd_nn as ag
from autograd_nn import optim
from tests.training.problems import Given


@pytest.fixture(params=[False, True], ids=["eager", "compiled"])
def reports(request):
    """Asserts what is reported in training, in validation and by `evaluate`."""

    def check(function, arrays, **expected):
        model = Given()
        options = {"metrics": list(expected.keys() - {"loss"}), "compile": request.param}
        optimizer = optim.SGD(model.parameters(), 0)
        history = ag.fit(model, optimizer, function, arrays, 1, 8, validation=arrays, **options)
        for name, value in expected.items():
            assert history[name] + history[f"val_{name}"] == pytest.approx([value] * 2, rel=1e-9)
        for size in (8,) if request.param else (1, 4):
            found = ag.evaluate(model, function, arrays, size, **options)
            assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-9)

    return check
