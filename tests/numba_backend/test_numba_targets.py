"""Planning and compiling for other processors than this one."""

import subprocess
import sys

import pytest

import cnndsl
from cnndsl.errors import LimitError, PluginError
from cnndsl_plugins.numba_backend import kernel_modules, machine
from cnndsl_plugins.numba_backend.executable import NativeExecutable
from cnndsl_plugins.numba_backend.targets import TARGETS, run_for, target_named


def plan_and_compile(program, weights):
    plan = NativeExecutable(program, weights, 1).plan_for(1)
    module = kernel_modules.kernel_module(["run_steps", "bundle"])
    code = kernel_modules.object_code(module, [kernel_modules.symbol_of("bundle")])
    return machine.LANES, len(plan.steps), code


def refuse():
    raise LimitError("too much", "ask for less")


@pytest.mark.parametrize(
    ("name", "lanes", "start", "processor"),
    [
        ("x86_64-unknown-linux-gnu", 8, b"\x7fELF", b"\x3e\0"),
        ("aarch64", 4, b"\x7fELF", b"\xb7\0"),
        ("wasm32-unknown-unknown", 4, b"\0asm", b""),
    ],
)
def test_a_deep_program_is_planned_and_its_kernels_cut_down(name, lanes, start, processor):
    model = cnndsl.parse("input 8x8x4 | repeat 200 { conv 1 n=4 | relu }")
    found, steps, code = run_for(
        target_named(name), plan_and_compile, model.program(), dict(model.weights)
    )
    assert found == lanes and steps
    assert code.startswith(start) and code[18:].startswith(processor)
    assert b"cnndsl_kernel_bundle" in code and b"run_steps" not in code


def test_an_error_comes_back_whole():
    with pytest.raises(LimitError, match="too much\n  = help: ask for less"):
        run_for(TARGETS["wasm32"], refuse)


@pytest.mark.parametrize("name", ["", "x86", "riscv64", "aarch64-apple-darwin", "x86-64-v5"])
def test_an_unknown_target_lists_the_known(name):
    with pytest.raises(PluginError, match="choose from native"):
        target_named(name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("del compiler.cpu_target.target_context._internal_codegen", "_internal_codegen"),
        ("compiler.SIGNATURE = 'void ()'", "made bundle as"),
    ],
)
def test_a_change_in_numba_stops_the_build(change, message, tmp_path):
    script = (
        "import pathlib; from cnndsl_plugins.numba_backend import compiler\n"
        f"{change}; compiler.compile_kernels(pathlib.Path(), 'float32', ['bundle'])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode and message in done.stderr.decode()
    assert not list(tmp_path.glob("*.bc"))
