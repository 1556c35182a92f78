"""Every command spells its flags, its help, its messages and its JSON in the same way."""

import json
import re
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
import pytest

import cnndsl
from cnndsl.cli.main import COMMANDS, GROUPS, main

NUMPY = "--backend numpy"
# A flag that means something else in one command, and so takes another kind of value there.
OWN_VALUES = {"compare --set", "run --output", "new --output", "import --classes"}
OWN_VALUES |= {"train --columns"}


def options(name):
    parameters = main.get_command(click.Context(main), name).params
    return [each for each in parameters if isinstance(each, click.Option) and not each.hidden]


def help_of(name, columns):
    parent = click.Context(
        main, None, "cnndsl", terminal_width=columns - 2, **main.context_settings
    )
    if not name:
        return parent.get_help()
    return click.Context(main.get_command(parent, name), parent, name).get_help()


def test_a_flag_has_one_spelling_and_one_kind_of_value():
    terms = defaultdict(set)
    for name in COMMANDS:
        flags = {flag for each in options(name) for flag in each.opts}
        assert ("--json" in flags) == (name != "lsp")
        for term, flag in re.findall(r"(?m)^  ((?:-\w, )?(--[\w-]+)(?: \S+)?)", help_of(name, 80)):
            if f"{name} {flag}" not in OWN_VALUES:
                terms[flag].add(term)
        assert all(each.help.endswith(".") for each in options(name))
    assert {flag: found for flag, found in terms.items() if len(found) > 1} == {}


@pytest.mark.parametrize("columns", [80, 120])
@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_fits_the_terminal_with_nothing_cut(name, columns):
    text = help_of(name, columns)
    lines = text.splitlines()[1:]
    assert max(map(len, lines)) <= columns
    assert [each for each in lines if re.search(r"(\w-|[a-z]\.\.\.)$", each)] == []
    sections = re.split(r"(?m)^\w.*:$", text)[1:]
    assert max(len(re.findall(r"(?m)^  \S", each)) for each in sections) <= 14


def test_help_lists_each_command_whole_on_one_line_of_its_group():
    text = help_of("", 80)
    for title, commands in GROUPS.items():
        section = text.partition(f"\n{title}:\n")[2].partition("\n\n")[0]
        assert dict(line.split(None, 1) for line in section.splitlines()) == commands


_BUILDING = "--input-shape --plugin"
_RUNNING = f"{_BUILDING} --weights --seed --backend --threads --device"
RELEASED = {
    "run": f"{_RUNNING} --top --layer --label -o --output --json",
    "check": f"{_BUILDING} --max-params --max-macs --strict --json",
    "summary": f"{_BUILDING} --formulas --json",
    "draw": f"{_BUILDING} -o --output --style --depth --direction",
    "train": f"{_RUNNING} --test -o --output --overwrite --resume --epochs --batch-size "
    "--optimizer --lr --schedule --momentum --weight-decay --loss --flip --shift --validation "
    "--patience --freeze --freeze-until --fit --classes --label --cache-mb --plot --json",
    "eval": f"{_RUNNING} --shift --label --cache-mb --plot --json",
    "explain": f"{_RUNNING} -o --output",
    "import": f"{_BUILDING} -o --output --overwrite",
    "export": f"{_BUILDING} -o --output --weights --seed",
    "fmt": "--check",
    "diff": f"{_BUILDING} --json",
    "lsp": "--stdio --plugin",
    "bench": f"{_RUNNING} --batch-size --json",
    "layers": "--markdown --plugin --json",
    "plugins": "--plugin --json",
    "new": "-o --output",
}


@pytest.mark.parametrize("name", RELEASED)
def test_the_flags_of_the_first_release_remain(name):
    parameters = main.get_command(click.Context(main), name).params
    assert set(RELEASED[name].split()) <= {flag for each in parameters for flag in each.opts}


def test_json_gives_each_row_of_a_matrix_one_line(cli, files):
    printed = cli(*f"eval net.cnn data.npz {NUMPY} --json".split()).stdout
    first, second = json.loads(printed)["confusion"]
    assert f'\n  "confusion": [\n    {first},\n    {second}\n  ],\n' in printed


def test_json_has_null_where_a_number_is_not_finite(cli, files):
    weights = cnndsl.read_weights("net.safetensors")
    broken = {name: np.full_like(values, 1e30) for name, values in weights.items()}
    cnndsl.load("net.cnn").with_weights(broken).save("huge.safetensors")
    result = cli(*f"summary net.cnn data.npz --weights huge.safetensors {NUMPY} --json".split())
    *_, last = json.loads(result.stdout, parse_constant=pytest.fail)["layers"]
    assert last["statistics"]["std"] is None


@pytest.fixture
def files(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.cnn").write_text("input 6x6x1|conv 3 n=2|dense 2")
    np.savez("data.npz", x=np.random.default_rng(0).random((8, 6, 6, 1)), y=np.arange(8) % 2)
    Path("tiny.cfg").write_text(
        "[net]\nwidth=8\nheight=8\nchannels=3\n[maxpool]\nsize=2\nstride=2\n"
    )
    cli(*f"train net.cnn data.npz --epochs 1 {NUMPY}".split())
    return lambda: {str(it): it.read_bytes() for it in Path().rglob("*") if it.is_file()}


WRITERS = [
    "draw net.cnn -o out.dot",
    "zoo lenet5 -o out.cnn",
    f"train net.cnn data.npz --epochs 1 {NUMPY} -o out.safetensors",
    f"eval net.cnn data.npz {NUMPY} --plot out.svg",
    f"run net.cnn data.npz {NUMPY} -o out.csv",
    f"explain net.cnn {NUMPY} -o out.html",
    "import tiny.cfg -o out.cnn",
    "export net.cnn -o out.safetensors",
    f"quantize net.cnn data.npz {NUMPY} -o out.safetensors",
    "compile net.cnn --batch-size 1 --threads 1 -o out.o",
]


@pytest.mark.parametrize("line", [*WRITERS, "new layer blur", "fmt net.cnn"])
def test_what_is_written_is_named_alike_in_json_and_for_people(cli, files, line):
    before, result = files(), cli(*line.split(), "--json")
    report = json.loads(result.stdout)
    written = {name for name, content in files().items() if content != before.get(name)}
    assert set(report["files"]) == written - {"out.checkpoint"} != set()
    if not line.startswith("fmt"):
        said = " ".join(re.findall(r"(?m)^wrote .*", result.stderr))
        assert all(name in said for name in report["files"])
    if line.split()[0] not in ("zoo", "import", "new", "fmt"):
        assert (report["inputs"], report["outputs"]) == ({"input": [6, 6, 1]}, {"dense1": [2]})


@pytest.mark.parametrize("line", WRITERS)
def test_a_wrong_suffix_is_a_wrong_call(cli, files, line):
    before, result = files(), cli(*f"{line}z".split())
    assert (result.exit_code, result.stdout, files()) == (2, "", before)
    right = re.escape(Path(line).suffix)
    assert re.match(rf"error: cannot .* out{right}z; end its name in .*{right}", result.stderr)


@pytest.mark.parametrize("line", [it for it in WRITERS if it.endswith((".cnn", ".safetensors"))])
def test_weights_and_networks_are_replaced_only_when_asked(cli, files, line):
    (output := Path(line.split()[-1])).write_text("mine")
    assert "pass --overwrite" in cli(*line.split()).stderr
    assert output.read_bytes() == b"mine"
    assert cli(*line.split(), "--overwrite").exit_code == 0
    assert output.read_bytes() != b"mine"
