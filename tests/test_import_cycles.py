"""No modules import each other in a circle, even inside a function or under TYPE_CHECKING.

import-linter's contract for this treats a folder as one module, and does not look at a package's own __init__.py.
"""

import graphlib

import grimp


def test_no_import_cycles():
    graph = grimp.build_graph("kernelgraph", "kernelgraph_nodes", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "kernelgraph.model.graph" in graphlib.TopologicalSorter(imports).static_order()  # CycleError lists a cycle
