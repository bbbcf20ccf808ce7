"""Files that version 0.1.0 wrote must load and resume in every later version."""

import json
import shutil

import numpy as np
import pytest

import autograd_nn as ag
from tests.training.version_0_1_0.write import FOLDER, IMAGES, as_lists, cnn, train

EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def test_weights_load_whole_and_give_the_same_output():
    state, model = ag.load(FOLDER / "weights.safetensors"), cnn()
    assert {array.dtype.name for array in state.values()} == {"float32", "int64"}
    model.load_state_dict(state)
    assert as_lists(state) == as_lists(model.state_dict()) == EXPECTED["weights"]
    np.testing.assert_allclose(ag.predict(model, IMAGES), EXPECTED["output"], atol=1e-6)


def test_checkpoint_loads_whole():
    assert as_lists(ag.load(FOLDER / "checkpoint.safetensors")) == EXPECTED["checkpoint"]


@pytest.mark.parametrize("compile", [False, True])
def test_checkpoint_resumes_to_the_result_of_the_unbroken_run(tmp_path, compile):
    """The file is of epoch 5. The best epoch was 4, and patience runs out at 8."""
    path = shutil.copy(FOLDER / "checkpoint.safetensors", tmp_path)
    resumed = train(99, 30, checkpoint=path, resume=True, compile=compile)
    for part, expected in EXPECTED["unbroken"].items():
        assert resumed[part].keys() == expected.keys()
        for key, value in expected.items():
            np.testing.assert_allclose(resumed[part][key], value, rtol=1e-8, err_msg=key)
