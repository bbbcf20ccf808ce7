import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from autograd_nn import nn
from autograd_nn.nn.module import evaluating


def modes(model):
    return [module.training for module in model.modules()]


def test_only_this_thread_and_this_model_evaluate():
    model, other = nn.Sequential(nn.Dropout(), nn.Dropout().eval()), nn.Dropout()
    with evaluating(model), ThreadPoolExecutor(1) as pool:
        assert modes(model) == [False] * 3
        assert model(np.ones(50)).tolist() == [1] * 50
        assert other.training
        assert pool.submit(modes, model).result() == [True, True, False]
    assert modes(model) == [True, True, False]


def test_a_mode_that_is_set_inside_ends_with_the_block():
    model = nn.Sequential(nn.Dropout()).eval()
    with pytest.raises(KeyError), evaluating(model):
        model.train()
        with evaluating(model[0]):
            assert modes(model) == [True, False]
        assert modes(model) == [True, True]
        raise KeyError
    assert modes(model) == [False, False]


def test_an_overriding_train_has_its_say():
    class AlwaysDrops(nn.Dropout):
        def train(self, mode=True):
            return super().train(True)

    model = nn.Sequential(AlwaysDrops(), nn.Dropout())
    with evaluating(model):
        assert modes(model) == [False, True, False]
    assert modes(model) == [True] * 3


def test_copies_keep_the_lasting_mode():
    model = nn.Sequential(nn.Dropout(), nn.Dropout().eval())
    with evaluating(model):
        copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    assert [modes(each) for each in copies] == [[True, True, False]] * 2
