"""Runs each page's examples in order, in a folder that holds the files that they speak of."""

import re
import shlex
import shutil
from importlib.util import find_spec

import numpy as np
import pytest
from pages import BLOCK, PAGES, ROOT
from PIL import Image

import cnndsl
from cnndsl import zoo

# These need the network, a GPU, the full data set or the reader's own module.
OUT_OF_REACH = re.compile(r"hf:|pretrained|\.cfg|cuda|\$DATA|MODEL|save_file|\"old.safetensors\"")
# The plugin guide has a test of its own.
MANUAL = [name for name in PAGES if re.fullmatch(r"README.md|docs/(?!plugins|speed).*", name)]
NETWORK = "input 8x8x3 | conv 3 n=4 | relu | maxpool 2 | dense 2"


@pytest.fixture
def variables(tmp_path, monkeypatch):
    """Makes the files, and gives the names that Python examples take for granted."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("plugins"))
    (tmp_path / "model.cnn").write_text(NETWORK)
    x, y = np.random.default_rng(0).integers(0, 256, (20, 8, 8, 3), np.uint8), np.arange(20) % 2
    for folder in ("photos", "more_photos", "pets"):
        for index, (pixels, label) in enumerate(zip(x, y, strict=True)):
            (tmp_path / folder / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(f"{folder}/{label}/{index}.png")
    for name, pixels in zip(("cat", "a", "b"), x, strict=False):
        Image.fromarray(pixels).save(f"{name}.png")
    np.save("batch.npy", x)
    shutil.copy(zoo.path_of("lenet5"), "lenet5.cnn")
    return {"cnndsl": cnndsl, "x": x, "y": y, "x_test": x, "y_test": y}


def commands(text):
    """Each `cnndsl` command in a block, with the lines that follow it after a `$` prompt."""
    for prompt, command, rest in re.findall(
        r"(?:^(\$ )?|&& )cnndsl (.*)\n((?:(?!\$ |cnndsl ).*\n)*)",
        text.replace("\\\n", ""),
        re.MULTILINE,
    ):
        yield shlex.split(command, comments=True), rest.splitlines() if prompt else []


def without_measurements(line):
    return re.sub(r"\d+\.\d+", "#", line)


def run_commands(cli, text):
    for arguments, shown in commands(text):
        if arguments[0] == "import":
            cnndsl.parse(NETWORK).export(arguments[1])
        result = cli(*arguments)
        fails = any(line.startswith("error") for line in shown)
        assert result.exit_code == fails, (arguments, result.output)
        printed = map(without_measurements, result.output.splitlines())
        assert set(map(without_measurements, shown)) <= set(printed), result.output


def runnable(page):
    return [
        (language, text)
        for language, text in BLOCK.findall(PAGES[page])
        if not OUT_OF_REACH.search(text)
        and (not re.search("(import|from) torch", text) or find_spec("torch"))
        and (not re.search(r"-o \w+\.so", text) or shutil.which("ld"))
        and (language == "python" or any(commands(text)) or re.match(r"# \w+\.cnn\n", text))
    ]


@pytest.mark.parametrize("page", [page for page in MANUAL if runnable(page)])
def test_the_examples_run(page, cli, variables, tmp_path, capsys):
    if page == "docs/tutorial.md":  # A small network stands in for the one that is downloaded.
        shutil.copy("model.cnn", "insects.cnn")
        Image.open("cat.png").save("new.jpg")
        assert cli("train", "insects.cnn", "photos").exit_code == 0
    for language, text in runnable(page):
        if language == "python":
            exec(text, variables)
        elif language == "cnn":
            (tmp_path / text.split()[1]).write_text(text, encoding="utf-8")
        else:
            run_commands(cli, text)
    printed = capsys.readouterr().out
    if page == "docs/tutorial.md":
        assert f"new.jpg: {printed.strip()} (" in cli("run", "insects.cnn", "new.jpg").stdout
    if page == "docs/python.md":
        assert all(f"# {line}\n" in PAGES[page] for line in printed.splitlines()[-2:])
