"""What holds for the package as a whole."""

import ast
import subprocess
import sys
from pathlib import Path

import autograd_nn as ag

PACKAGE = Path(ag.__file__).parent
LAYERS = [["core"], ["kernels"], ["ops"], ["transforms"], ["nn", "optim", "data"], ["compiler"]]
LAYERS += [["viz"], ["checks"], ["training"], ["sklearn"]]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        yield from (name.split(".")[1] for name in names if name.startswith("autograd_nn."))


def test_a_part_imports_only_from_the_parts_above_it():
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for part in imported_parts(path):
            assert LEVELS[part] <= LEVELS[own], f"{path} imports {part}"


def test_small_work_loads_nothing_heavy():
    code = """
import sys
import numpy as np
import autograd_nn as ag
from autograd_nn import data, nn, optim, viz

layers = nn.Conv2d(1, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(18, 3)
model = nn.Sequential(*layers)
nn.functional.cross_entropy(model(np.ones((4, 1, 8, 8))), [0, 1, 2, 0]).backward()
optim.Adam(model.parameters()).step()
print(*{"numba", "llvmlite", "scipy", "matplotlib", "pooch", "torch", "sklearn"} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == []


def test_every_public_name_resolves():
    assert all(getattr(ag, name) is not None for name in ag.__all__)
