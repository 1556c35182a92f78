"""What every command does with a wrong call, a full disk, a closed pipe or Ctrl-C."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import cnndsl

CNNDSL = [sys.executable, "-B", "-c", "from cnndsl.cli.main import main; main()"]
# As most people run it: buffered, so that a failed write is tried again at exit.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONUNBUFFERED"}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full, limits or signals")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.cnn").write_text("conv 5x5 n=10 | maxpool 2 | dense 10\n")
    return tmp_path


def run(line, stdout=subprocess.PIPE, env=ENVIRONMENT, **settings):
    command = [*CNNDSL, *line.split()]
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8", env=env, **settings
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sumary net.cnn", "Did you mean 'summary'?"),
        ("draw net.cnn -o a.svg \x1b]0;title\x07", r"\x1b]0;title\x07"),
        ("summary net.cnn --input-shape big", "224x224x3"),
        ("run net.cnn --backend numpi", "did you mean `numpy`?"),
        ("compare net.cnn --backend numpi", "did you mean `numpy`?"),
        ("eval net.cnn x.npz --task clases", "did you mean `classes`?"),
        ("quantize net.cnn x.npz -o a.safetensors --task clases", "did you mean `classes`?"),
        ("run net.cnn -o net.cnn", ".npy"),
        ("draw net.cnn -o net.cnn", ".svg"),
        ("draw net.cnn -o a.dot --style volumes", "graph style"),
        ("explain net.cnn -o net.cnn", ".html"),
        ("export net.cnn -o net.cnn", ".onnx"),
        ("train net.cnn x.npz --plot net.cnn", ".png"),
        ("eval net.cnn x.npz --plot net.cnn", ".png"),
    ],
)
def test_a_wrong_call_has_status_2_and_writes_nothing(cli, folder, line, message):
    result = cli(*line.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("error: ") and message in result.stderr
    assert [(each.name, each.read_text()[:4]) for each in folder.iterdir()] == [("net.cnn", "conv")]


@pytest.mark.parametrize(
    "line",
    [
        *("run", "check", "summary", "draw -o a.svg", "train x.npz", "eval x.npz", "fmt"),
        *("explain -o a.html", "export -o a.onnx", "diff net.cnn", "bench"),
    ],
)
def test_a_missing_file_has_status_1_and_its_name_stays_text(cli, line):
    command, *rest = line.split()
    result = cli(command, "[bold]\x1b[31m.cnn", *rest)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith(r"error: cannot read [bold]\x1b[31m.cnn")


@pytest.mark.parametrize(
    "line", ["draw a.svg", "explain a.html", "export a.onnx", "run a.npy", "run a.csv"]
)
def test_a_folder_in_the_way_of_the_output_is_named_before_the_work(cli, folder, line):
    command, name = line.split()
    (folder / name).mkdir()
    result = cli(command, "net.cnn", "-o", name)
    assert result.exit_code == 1 and result.stderr.startswith(f"error: cannot write {name}")
    assert sorted(each.name for each in folder.rglob("*")) == [name, "net.cnn"]


@linux_only
@pytest.mark.parametrize("line", ["draw a.svg", "draw a.pdf", "export a.onnx"])
def test_a_full_disk_keeps_the_old_file(folder, line):
    import resource

    command, name = line.split()
    (folder / name).write_text("old")
    result = run(
        f"{command} net.cnn -o {name}",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500)),
    )
    assert result.returncode == 1
    assert result.stderr.endswith(f"error: cannot write {name}: File too large\n")
    assert sorted(each.name for each in folder.iterdir()) == [name, "net.cnn"]
    assert (folder / name).read_text() == "old"


@linux_only
@pytest.mark.parametrize("line", ["summary net.cnn", "check net.cnn --json", "--version"])
def test_a_full_standard_output_is_one_line(line):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = run(line, full)
    assert result.returncode == 1
    assert result.stderr.endswith("No space left on device\n") and result.stderr.count("\n") == 1


@linux_only
def test_a_closed_pipe_or_stream_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    result = run("summary net.cnn", writer)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")
    assert run("run net.cnn --backend numpy", preexec_fn=lambda: os.close(1)).returncode == 0


def test_output_is_utf8_in_any_locale():
    result = run("check net.cnn", env=ENVIRONMENT | {"PYTHONIOENCODING": "latin-1"})
    assert result.returncode == 0 and "28x28x1 → 10" in result.stdout


@linux_only
def test_ctrl_c_while_a_plugin_loads_has_status_130(folder):
    (folder / "slow.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    result = run(
        "check net.cnn --plugin slow.py",
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (result.returncode, result.stderr.strip()) == (130, "interrupted")


def test_eval_refuses_to_plot_a_detector_before_it_reads_the_data(cli, folder):
    (folder / "net.cnn").write_text("input 16x16x3 | conv 4 n=4 stride=4 | detect classes=1 { id }")
    model = cnndsl.load("net.cnn", backend="numpy")
    model.fit(np.zeros((2, 16, 16, 3), np.uint8), [[[2, 2, 9, 9, 0]]] * 2, epochs=1)
    model.save("net.safetensors")
    result = cli("eval", "net.cnn", "missing", "--plot", "a.png")
    assert result.exit_code == 1 and "leave out --plot" in result.stderr
