from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["browsers"]

ROOT = Path(__file__).parent.parent

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def examples():
    return ROOT / "examples"


@pytest.fixture(scope="session")
def shared_data():
    """Outside files that lie beside the checkout on some machines."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the outside test files are not here")
    return folder


@pytest.fixture
def cli():
    """Run a command in this process: cli("check", path) has exit_code, stdout and stderr."""
    from click.testing import CliRunner

    from cnndsl.cli.main import main

    def invoke(*arguments):
        return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)

    return invoke
