import pytest
from browsers import DESKTOP
from views.explain_page import Page


@pytest.fixture
def read(visit):
    """Opens an explain page, perhaps at a layer."""

    def open_page(path, window=DESKTOP, at=""):
        return Page(visit(f"{path.as_uri()}#{at}", window))

    return open_page
