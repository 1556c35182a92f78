"""import-linter looks for circles among siblings, and misses those through a package's own file."""

import networkx
import pytest

grimp = pytest.importorskip("grimp")


def test_no_module_leads_back_to_itself():
    found = grimp.build_graph("cnndsl", "cnndsl_plugins", cache_dir=None)
    imports = {
        (importer, imported)
        for importer in found.modules
        for imported in found.find_modules_directly_imported_by(importer)
    }
    groups = networkx.strongly_connected_components(networkx.DiGraph(list(imports)))
    assert [sorted(each) for each in groups if len(each) > 1] == []
