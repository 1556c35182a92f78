"""import-linter looks for circles among siblings, and misses those through a package's own file."""

import networkx
import pytest

grimp = pytest.importorskip("grimp")

# `a + b` is an op, which makes a Tensor; and `where` and the reductions are each other's gradients.
BY_NATURE = {("cnndsl.ops.tensor", "cnndsl.ops"), ("cnndsl.ops.reduction", "cnndsl.ops")}


def test_no_module_leads_back_to_itself():
    found = grimp.build_graph("cnndsl", "cnndsl_plugins", cache_dir=None)
    imports = {
        (importer, imported)
        for importer in found.modules
        for imported in found.find_modules_directly_imported_by(importer)
    }
    assert imports >= BY_NATURE
    groups = networkx.strongly_connected_components(networkx.DiGraph(list(imports - BY_NATURE)))
    assert [sorted(each) for each in groups if len(each) > 1] == []
