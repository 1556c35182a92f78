"""`check_format`"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from cnndsl.errors import Error
from cnndsl.loading import parse
from cnndsl.network.trace import trace
from cnndsl.plugging.formats import Format
from cnndsl.testing import samples
from cnndsl.testing.agreement import require_close
from cnndsl.testing.samples import context, require
from cnndsl.weights import Weights

_USUAL_NETWORK = """input 9x7x3
conv 3 n=4 bias=false | batchnorm | relu | add { id, conv 1 n=4 } | maxpool 2 | dense 5"""


def check_format(format: Format, network: str = _USUAL_NETWORK) -> None:
    """Write the `.cnn` text `network` in a format. If the format also reads, read it back."""
    require(format.write_model and format.suffixes, "it needs `write_model` and a suffix")
    assert format.write_model
    built = parse(network).network
    model = parse(network, Weights(samples.sample_weights(built)), "numpy")
    inputs = samples.sample_inputs(trace(built).program(), 3)
    with TemporaryDirectory() as folder:
        path = Path(folder) / f"model{format.suffixes[0]}"
        with context(f"writing `{format.name}`"):
            format.write_model(model, path)
            require(path.is_file(), "it wrote no file")
        if format.read_model:
            with context(f"reading `{format.name}` back"):
                again = parse(*format.read_model(path, None), "numpy")
                results = (it(*inputs) for it in (again, model))
                outputs = (it if isinstance(it, tuple) else (it,) for it in results)
                for found, expected in zip(*outputs, strict=True):
                    require_close(found, expected, "its output")
            _check_damage(format.read_model, path)


def _check_damage(read: Callable[..., object], path: Path) -> None:
    whole = path.read_bytes()
    damaged = {"empty": b"", "cut short": whole[: len(whole) // 2], "foreign": b"\xffno model\n"}
    for damage, content in damaged.items():
        path.write_bytes(content)
        with context(f"a file that is {damage} must raise `cnndsl.Error`"):
            try:
                read(path, None)
            except Error:
                continue
            raise AssertionError("it was read")
