"""The checker takes a complex number as a pair of real ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_nn as ag
from autograd_nn import nn

Z = np.array([[0.5 + 1j, -1 + 0.3j, 2 - 0.7j], [0.2 - 0.4j, 1.5 + 0.6j, -0.8 - 1.1j]])


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (np.sin, (0.3 + 1j,)),
        (lambda z, x: (z @ z.conj().T, abs(z) * x), (Z.astype(np.complex64), Z.real)),
        (lambda x: abs(np.fft.rfft(x * np.float32(2), 4)), (Z.real,)),
        (lambda z: np.linalg.svd(z, full_matrices=False), (Z,)),
        (lambda z: np.where(z.real > 0, np.log(z), 1j), ([0j - 1, 1 + 1j],)),
    ],
)
def test_right_gradients_pass_at_second_order(function, inputs):
    report = ag.gradcheck(function, inputs, order=2)
    assert any("imaginary part" in note for note in report.notes)


def test_a_complex_parameter_is_checked_and_left_as_it_was():
    class Filter(nn.Module):
        def __init__(self):
            self.gain = nn.Parameter(Z[0])

        def forward(self, x):
            return np.fft.irfft(np.fft.rfft(x) * self.gain)

    model = Filter()
    report = ag.gradcheck(model, (np.arange(4.0),))
    assert [row.name for row in report.rows] == ["x", "gain"]
    assert (model.gain.dtype, model.gain.is_leaf, model.gain.grad) == (np.complex64, True, None)


@pytest.mark.parametrize(
    ("on_complex", "factor", "mistake"), [("direct", 3, "conjugate"), ("holomorphic", 2, "factor")]
)
def test_a_wrong_rule_is_blamed(on_complex, factor, mistake):
    cube = ag.primitive(
        lambda z: z**3, lambda g, out, z: factor * z**2 * g, name="cube", on_complex=on_complex
    )
    report = ag.gradcheck(lambda z: abs(np.fft.fft(cube(z))), (Z,), raise_exception=False)
    assert [(x.op, x.mistake) for x in report.culprits] == [("cube", mistake)]


def test_a_cut_through_a_complex_value_is_found():
    report = ag.gradcheck(lambda z: z * z.detach().conj(), (Z,), raise_exception=False)
    assert (report.verdict, report.cut.op) == ("fail", "conjugate")


# Each function, at a point, with its derivative as `jacobian` gives it.
DERIVATIVES = [
    (lambda z: np.sum(abs(z) ** 2), Z, lambda z: 2 * z),
    (lambda x: np.exp(1j * x), Z[0].real, lambda x: np.diag(1j * np.exp(1j * x))),
    (lambda z: z**2, Z[0], lambda z: np.diag(2 * z)),
    (np.sin, 1 + 2j, np.cos),
]


@pytest.mark.parametrize(("function", "point", "derivative"), DERIVATIVES)
def test_derivatives_by_hand_and_by_differences(function, point, derivative):
    assert_allclose(ag.jacobian(function)(point), derivative(point), atol=1e-12)
    assert_allclose(ag.numerical_gradient(function, point), derivative(point), atol=1e-8)
    assert ag.check_gradient(function, derivative, point)
    report = ag.check_gradient(function, lambda x: np.conj(derivative(x)), point, False)
    assert (report.verdict, report.rows[0].mistake) == ("fail", "conjugate")


class Dense:
    def __init__(self, conjugate):
        self.W, self.conjugate = Z.T.astype(np.complex64), conjugate

    def forward(self, x):
        self.x = x
        return x @ self.W

    def backward(self, dout):
        self.dW = self.conjugate(self.x).T @ dout
        return dout @ self.W.conj().T


def test_a_layer_written_by_hand():
    assert ag.check_layer(Dense(np.conj), (Z,))
    report = ag.check_layer(Dense(np.copy), (Z,), raise_exception=False)
    assert [(row.verdict, row.mistake) for row in report.rows] == [
        ("pass", None),
        ("fail", "conjugate"),
    ]
    with pytest.raises(TypeError, match="complex gradient for x, which is real"):
        ag.check_layer(Dense(np.conj), (Z.real,))


@pytest.mark.parametrize(("function", "phase"), [(np.log, "forward"), (np.sqrt, "backward")])
def test_an_anomaly_is_traced_through_complex_values(function, phase):
    z = ag.Tensor([0j, 1j], requires_grad=True)
    with pytest.raises(FloatingPointError) as caught, ag.detect_anomaly():
        np.fft.fft(function(z)).real.sum().backward()
    assert (caught.value.op, caught.value.phase) == (function.__name__, phase)
