"""`export_onnx`: a model as an ONNX file.

`recording` traces the model on stand-ins, and each call's entry in `forms` turns it into `nodes`.
`sizes` finds the axes that can be free. A `program` compares traces at several sizes, and computes
the constants that differ by the `laws` that they follow. `writing` alone needs the onnx package.
"""

from autograd_nn.export.errors import ExportError
from autograd_nn.export.exporting import export_onnx

__all__ = ["ExportError", "export_onnx"]
