"""Write docs/api.md from the public names' signatures and docstrings."""

import importlib
import inspect
import re
from pathlib import Path
from typing import Any

MODULES = {
    "ag": "autograd_nn",
    "nn": "autograd_nn.nn",
    "F": "autograd_nn.nn.functional",
    "nn.init": "autograd_nn.nn.init",
    "nn.utils": "autograd_nn.nn.utils",
    "optim": "autograd_nn.optim",
    "optim.lr_scheduler": "autograd_nn.optim.lr_scheduler",
    "optim.swa_utils": "autograd_nn.optim.swa_utils",
    "data": "autograd_nn.data",
    "viz": "autograd_nn.viz",
    "sklearn": "autograd_nn.sklearn",
    "special": "autograd_nn.scipy.special",
    "hips": "autograd_nn.hips",
}
WITH_MEMBERS = ("Tensor", "History", "Module", "Optimizer", "DataLoader", "Drawing")
INTRODUCTION = """# API reference

Each public name, with its arguments and the first paragraph of its docstring. `help(name)` has the
rest, and [NumPy functions](functions.md) lists what works through `np.*`. This page is written by
`python docs/make_api.py`.
"""


def arguments(function: Any) -> str:
    if isinstance(function, property) or (
        isinstance(function, type) and issubclass(function, Exception | dict)
    ):
        return ""
    signature = inspect.signature(function)
    plain = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    text = str(signature.replace(parameters=plain, return_annotation=signature.empty))
    text = re.sub(r"<function <lambda> at \w+>", "...", text)
    return re.sub(r"<(?:class|function) '?([\w.]+)'?[^>]*>", r"\1", text)


def entry(name: str, thing: Any) -> str:
    summary = " ".join(inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0].split())
    # Formulas are full of stars, which Markdown would read as emphasis.
    summary = re.sub(r"(`[^`]*`)|([*<])", lambda m: m[1] or "\\" + m[2], summary)
    return f"- `{name}{arguments(thing)}`" + (f"<br>{summary}" if summary else "")


def public_names(module: Any) -> list[str]:
    if hasattr(module, "__all__"):
        return module.__all__
    own = [n for n, x in vars(module).items() if getattr(x, "__module__", "") == module.__name__]
    return [name for name in own if not name.startswith("_")]


def reference() -> str:
    lines = [INTRODUCTION]
    for prefix, path in MODULES.items():
        module = importlib.import_module(path)
        lines.append(f"## {path}\n")
        for name in sorted(public_names(module), key=str.lower):
            thing = getattr(module, name)
            if callable(thing):
                lines.append(entry(f"{prefix}.{name}", thing))
            for key, member in vars(thing).items() if name in WITH_MEMBERS else ():
                if key[0] != "_" and (inspect.isfunction(member) or isinstance(member, property)):
                    lines.append("  " + entry(f".{key}", member))
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(reference(), "utf-8")
