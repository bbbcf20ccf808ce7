import numpy as np

import autograd_nn as ag
from examples._resnet import resnet18
from tests.nn.peer import normal


def test_resnet18_has_its_published_size():
    assert sum(p.size for p in resnet18().parameters()) == 11_689_512


def test_resnet18_gives_pytorchs_logits_from_pytorchs_weights(torch):
    torch.manual_seed(0)
    x = normal(2, 3, 96, 80, dtype=np.float32)
    theirs = resnet18(torch.nn)
    with torch.no_grad():
        # With this batch's statistics the signal keeps its size down to the last layer.
        for module in theirs.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1.0
                module.weight.uniform_(0.5, 1.5)
                module.bias.normal_(0, 0.2)
        theirs(torch.tensor(x))
        expected = theirs.eval()(torch.tensor(x)).numpy()
    ours = resnet18().eval()
    ours.load_state_dict(theirs.state_dict())
    with ag.no_grad():
        np.testing.assert_allclose(ours(x).numpy(), expected, rtol=0, atol=1e-4, strict=True)
    assert abs(expected[0] - expected[1]).max() > 0.1
