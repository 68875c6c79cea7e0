"""The order that docs/architecture.md draws."""

import ast
from graphlib import TopologicalSorter

from support import ROOT

LAYERS = [
    {"_base"},
    {"_model"},
    {"_catalog"},
    {"_rule"},
    {"_binary", "_gpu", "_fleet"},
    {"_plan"},
    {"_check"},
    {"_steering", "_audit", "_rewrite", "_diagnose"},
    {"_render"},
    {"__init__", "__main__", "_api", "_cli", "_extension", "setuptools"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
TREES = {
    ".".join(path.relative_to(ROOT / "archgen").with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in (ROOT / "archgen").rglob("*.py")
}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "archgen":
            for name in node.names:
                whole = f"{node.module}.{name.name}".removeprefix("archgen.")
                yield whole if whole in TREES else whole.rpartition(".")[0]


def top(module):
    return module.partition(".")[0]


GRAPH = {module: set(imports(tree)) for module, tree in TREES.items()}


def test_imports_go_only_upwards_and_never_round():
    assert set(map(top, GRAPH)) == set(RANK)
    assert [(a, b) for a, used in GRAPH.items() for b in used if RANK[top(b)] > RANK[top(a)]] == []
    assert set(TopologicalSorter(GRAPH).static_order()) == set(GRAPH)
    packages = {
        name: {top(b) for a, used in GRAPH.items() if top(a) == name for b in used} - {name} for name in RANK
    }
    assert set(TopologicalSorter(packages).static_order()) == set(RANK)


def test_readers_and_the_prover_never_ask_the_rule():
    readers = [module for module in GRAPH if top(module) in LAYERS[RANK["_binary"]]]
    for module in (*readers, "_diagnose.prove"):
        assert "_rule" not in map(top, GRAPH[module]), module


def test_only_the_command_line_prints_or_exits():
    for module, tree in TREES.items():
        calls = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
        assert top(module) in ("_cli", "__main__") or not calls & {"print", "sys.exit", "SystemExit"}, module
