import ast
from pathlib import Path

import astrosplit

# Imports point down this list only.
LAYERS = [
    "__main__",
    "cli",
    "api",
    "archives",
    "engine",
    "output",
    "report",
    "auditing",
    "releases",
    "rules",
    "calibration",
    "scoring",
    "columns",
    "parallel",
    "io",
    "kernels",
    "_core",
]


def test_imports_point_down():
    root = Path(astrosplit.__file__).parent
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        own = LAYERS.index(path.relative_to(root).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("astrosplit."):
                assert LAYERS.index(node.module.split(".")[1]) >= own, (path, node.module)
