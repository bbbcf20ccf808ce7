"""Rows for `scipy.fft`, whose drop-ins are SciPy's own on arrays."""

from autograd_nn.scipy import fft
from tests.ops.rows import Case, arrays, row


@row("scipy.fft.dct", "cosine_or_sine_transform", takes_complex=True)
def _(draw):
    def run(x):
        return fft.dct(x), fft.idstn(x, 3, (3, 2), norm="ortho"), fft.irfft(x, workers=1)

    return Case(run, draw(arrays((2, 3))))
