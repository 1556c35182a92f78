import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import cnndsl
from cnndsl.analysis.checking import analyse
from cnndsl.language.diagnostics import Source
from cnndsl.language.format import format_source
from cnndsl.memory import peak_bytes
from cnndsl.ops import expanded
from cnndsl.plugging.registry import installed
from cnndsl.views.summary import summarize

TOO_LARGE = """
import resource, sys
from pathlib import Path
resource.setrlimit(resource.RLIMIT_AS, (4 * 2**30, 4 * 2**30))
import numpy as np
from click.testing import CliRunner
import cnndsl
from cnndsl.cli.main import main

for case in sys.argv[2:]:
    text, _, count = case.partition(" @")
    if not count:
        Path("large.cnn").write_text(text)
        result = CliRunner().invoke(main, ["run", "large.cnn", "--backend", sys.argv[1]])
        assert result.exit_code == 1 and "would need" in result.stderr, (case, result.stderr)
    try:
        model = cnndsl.parse(text, backend=sys.argv[1])
        model(np.zeros((1, *model.input_shape)))
        model(np.broadcast_to(np.float32(0), (int(count or 1), *model.input_shape)))
    except cnndsl.Error as error:
        assert "would need" in str(error), (case, str(error))
    else:
        sys.exit(case)
"""
# A number after @ is the size of the batch.
ON_BOTH = [
    "input 224x224x3 | dense 100000",
    "input 224x224x3 | dense 4000",
    "input 2048x2048x1 | conv 3 n=512",
    "input 8x8x1 | upsample 16 @100000",
    "dense 1 @10000000",
]
ON_NUMPY = [
    "input 1024x1024x3 | conv 31 n=1",
    "input 8x8x64 | conv 1 n=1 pad=30000 stride=30000",
    "input 512x512x1 | convtranspose 101 n=1",
    "input 1024x1024x8 | avgpool 255 stride=1",
    "conv 11 n=1 pad=5 | avgpool global @20000",
]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(("backend", "cases"), [("numba", ON_BOTH), ("numpy", ON_BOTH + ON_NUMPY)])
def test_what_cannot_fit_in_4_gb_is_refused_from_the_graph(tmp_path, backend, cases):
    command = [sys.executable, "-c", TOO_LARGE, backend, *cases]
    child = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert child.returncode == 0, child.stderr


@pytest.mark.parametrize(
    "text", ["conv 5 n=8 | relu | maxpool 2", "convtranspose 5 n=4 stride=2", "avgpool 7 stride=1"]
)
def test_the_estimate_is_near_what_numpy_takes(text):
    model = cnndsl.parse(text, backend="numpy", input_shape=(64, 64, 4))
    batch = np.zeros((8, 64, 64, 4), np.float32)
    model(batch)
    tracemalloc.start()
    model(batch)
    _, taken = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    estimate = peak_bytes(expanded(model.trace().program()), 8, scratch=True)
    assert 0.6 < estimate / (taken + batch.nbytes) < 1.5


def calls_to_check_summarise_and_format(layers):
    """Counts calls, which unlike seconds are the same on every machine."""
    unit = "add {{ id, conv 3 n=1 pad=1 | relu }} as a{0} | @a{0} | batchnorm\n"
    source = Source("deep.cnn", "".join(map(unit.format, range(layers // 4))))
    calls = []
    sys.setprofile(lambda frame, event, _: calls.append(None) if event == "call" else None)
    try:
        summary = summarize(analyse(source, installed().layers).network)
        format_source(source)
    finally:
        sys.setprofile(None)
    assert len(summary.layers) == layers
    return len(calls)


def test_work_grows_in_step_with_the_layers():
    _, few, many = map(calls_to_check_summarise_and_format, (4, 200, 2000))
    assert many < 10.5 * few
