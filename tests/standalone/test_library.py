"""Compiled libraries, as a C program meets them."""

import ctypes
import json
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from driving import ARM, QEMU_ARM, Driver, samples
from PIL import Image

import cnndsl
from cnndsl.data.fitting import Fitting
from cnndsl_plugins.numba_backend import machine
from cnndsl_plugins.numba_backend.standalone import linker
from cnndsl_plugins.numba_backend.standalone.header import prefix_of
from cnndsl_plugins.numba_backend.standalone.interface import inputs_of

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)
BATCHES = [1, 2, 3, 5, 1, 17, 70, 1]  # through every plan, and back
BRANCHED = """
input 6 as tokens
input 9x9x3 as picture
@tokens | embedding 11 8 | flatten | dense 4 as a
@picture | conv 3 n=5 | relu | avgpool global | dense 4 as b
add { @a, @b } | softmax as sum
outputs { @sum, @b }
"""


def needs(*programs):
    is_here = platform.machine() == "x86_64" and all(map(shutil.which, programs))
    return pytest.mark.skipif(not is_here, reason=f"needs x86-64, with {', '.join(programs)}")


def reference_for(model):
    return cnndsl.parse(model.source, model.weights, "numpy")


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def fashion(examples):
    return cnndsl.load(examples / "fashion/fashion.cnn", threads=4)


@pytest.fixture(scope="module")
def guarded(fashion, tmp_path_factory):
    return Driver(fashion, tmp_path_factory.mktemp("object") / "net.o")


@pytest.fixture(scope="module")
def shared(fashion, tmp_path_factory):
    target = "x86-64-v3" if platform.machine() == "x86_64" else "native"
    return Driver(fashion, tmp_path_factory.mktemp("shared") / "libnet.so", target)


@pytest.mark.parametrize("threads", [0, 1, 2, 3, 9])
def test_any_batch_on_any_threads_matches_the_reference_inside_guard_pages(guarded, threads):
    assert guarded.error(reference_for(guarded.model), BATCHES, threads) < 1e-5


def test_so_does_a_shared_library_for_a_portable_level(shared):
    assert shared.error(reference_for(shared.model), BATCHES, threads=2) < 1e-5


def test_creating_gives_all_back_if_memory_or_a_thread_is_refused(guarded):
    runs = [
        guarded.run([samples(guarded.model, 1)], 3, env={"FAIL_AT": str(n)}) for n in range(1, 6)
    ]
    assert [each.returncode for each in runs] == [10, 10, 10, 10, 0]


def test_by_default_it_starts_no_more_threads_than_it_has_cores(guarded):
    pinned = shutil.which("taskset"), "-c", str(min(os.sched_getaffinity(0)))
    first_thread = {"FAIL_AT": "3"}
    assert [guarded.run([], n, pinned, first_thread).returncode for n in (0, 2)] == [0, 10]


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "int8"])
def test_for_this_processor_it_holds_the_plan_that_python_runs(tmp_path, precision):
    """These layers are deep enough for paired products, where the processor gains from them."""
    source = "input 12x12x256 | conv 1 n=256 | relu | conv 3 n=256 pad=1"
    model = cnndsl.parse(source, threads=2, precision=precision.replace("int8", "float32"))
    if precision == "int8":
        model = model.quantize(samples(model, 2)[0], tolerance=np.inf)
    steps = model.compile(model.program()).plan_for(1).steps
    assert any("paired" in each.title for each in steps) == bool(machine.PAIRED_ROWS)
    assert Driver(model, tmp_path / "net.o", batch_size=8).error(model, [1, 8], threads=2) == 0


def test_the_zeros_for_padding_take_no_room_and_any_rank_comes_out(tmp_path):
    model = cnndsl.parse("input 256x256x16 | maxpool 3 stride=2 pad=1 | reshape 16x8x8x16x16")
    driver = Driver(model, tmp_path / "net.o", batch_size=1)
    assert driver.library.size < 100_000 and driver.error(reference_for(model), [2]) == 0


def test_a_shared_library_needs_no_maths_library_and_no_executable_stack(shared, tmp_path):
    facts = output_of("readelf", "-ldW", code := shared.library.files[0])
    assert "GNU_RELRO" in facts and "NOW" in facts and "TEXTREL" not in facts
    assert " RW " in next(line for line in facts.splitlines() if "GNU_STACK" in line)
    (main := tmp_path / "main.c").write_text("int net_supported(); int main() { net_supported(); }")
    output_of("cc", main, code, "-pthread", "-o", tmp_path / "main")


def test_only_the_public_names_are_exported(guarded, shared):
    for flag, driver in (("-g", guarded), ("-D", shared)):
        names = output_of("nm", flag, "--defined-only", driver.library.files[0]).split()[2::3]
        assert names == ["net_create", "net_destroy", "net_run", "net_supported"]


def test_fashion_takes_under_500_kb(guarded):
    assert guarded.library.size == guarded.library.files[0].stat().st_size < 500_000


def test_handles_run_at_once_in_threads_of_their_own(shared):
    library = ctypes.CDLL(shared.library.files[0])
    library.net_create.restype = ctypes.c_void_p

    def run(count):
        handle, (x,) = ctypes.c_void_p(library.net_create(2)), samples(shared.model, count)
        y = np.empty((count, 10), np.float32)
        tables = [ctypes.byref(ctypes.c_void_p(each.ctypes.data)) for each in (x, y)]
        assert not any(library.net_run(handle, count, *tables) for _ in range(20))
        library.net_destroy(handle)
        np.testing.assert_allclose(y, reference_for(shared.model)(x), atol=1e-3)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, [1, 4, 9, 20]))


@needs("valgrind")
def test_valgrind_finds_no_stray_access_and_no_leak(shared):
    valgrind = ("valgrind", "-q", "--leak-check=full", "--show-leak-kinds=all")
    valgrind += ("--errors-for-leak-kinds=all", "--error-exitcode=9", "--fair-sched=yes")
    assert shared.error(reference_for(shared.model), [1, 9], 2, valgrind) < 1e-5


@needs("qemu-x86_64-static")
@pytest.mark.parametrize(
    ("cpu", "status"),
    [("qemu64", 11), ("Nehalem", 11), ("max,-fma", 11), ("max,-xsave", 11), ("max", 0)],
)
def test_a_lesser_processor_is_refused_before_any_missing_instruction(shared, cpu, status):
    done = shared.run([], under=("qemu-x86_64-static", "-cpu", cpu))
    assert done.returncode == status


@needs(f"{ARM}-gcc", QEMU_ARM[0], "ld.lld")
def test_a_library_for_arm_matches_the_reference(fashion, tmp_path):
    driver = Driver(fashion, tmp_path / "libnet.so", ARM)
    assert driver.error(reference_for(fashion), [1, 9], threads=2) < 1e-5


def test_several_inputs_and_outputs_and_a_wrong_index(tmp_path):
    driver = Driver(cnndsl.parse(BRANCHED, threads=2), tmp_path / "net.o")
    assert driver.error(reference_for(driver.model), BATCHES, threads=2) < 1e-5
    for count in (1, 300):
        batch = samples(driver.model, count)
        batch[0][-1, 3] = 11
        assert driver.run([batch], threads=2).returncode == 2
    header = driver.library.files[1].read_text()
    assert "whole numbers from 0 to 10" in header and "UNTRAINED" in header
    assert "NET_OUTPUT0_IS_PROBABILITY 1" in header and "NET_OUTPUT1_IS_PROBABILITY 0" in header


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_narrow_precisions_give_what_python_gives(fashion, examples, tmp_path, precision):
    if precision == "int8":
        model = fashion.quantize(examples / "fashion/subset.npz", samples=32, tolerance=1)
    else:
        model = cnndsl.load(examples / "fashion/fashion.cnn", precision=precision)
    driver = Driver(model, tmp_path / "net.o")
    assert driver.library.precision == model.precision
    assert driver.error(model, BATCHES, threads=2) < 1e-5
    (x,) = samples(driver.model, 3)
    x[1, 5, 5] = np.nan
    found = np.frombuffer(driver.run([[x]]).stdout, np.float32).reshape(3, -1)
    assert np.isnan(found).all(axis=1).tolist() == [False, True, False]


@needs()
def test_another_target_gets_bfloat16_whatever_this_processor_gains(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "GAINS_FROM_BFLOAT16", False)
    model = cnndsl.parse("input 64 | dense 32", precision="bfloat16")
    driver = Driver(model, tmp_path / "net.o", "x86-64-v3", batch_size=1)
    assert (driver.library.precision, model.precision) == ("bfloat16", "float32")
    reference = cnndsl.parse(model.source, model.weights, "numpy", precision="bfloat16")
    assert driver.error(reference, [3]) < 1e-5 < driver.error(model, [3])


def test_two_models_link_into_one_program_and_class_names_stay_text(guarded, tmp_path):
    names = ('a"b\\', "*/ int x; /*", "??/", "line\nbreak", "é靴\u202e1", "%s{{x}}")
    model = cnndsl.parse("input 4 | dense 6")
    metadata = replace(model.metadata, trained=True).with_output(classes=names)
    model.with_weights(cnndsl.Weights(model.weights, metadata)).compile_library(tmp_path / "two.o")
    (tmp_path / "main.c").write_text(
        f'#include <stdio.h>\n#include "{guarded.library.files[1]}"\n#include "two.h"\n'
        "int main(void) {\nfor (int n = 0; n < TWO_OUTPUT_CLASSES; n++)\n"
        '  printf("%s|", two_output_classes[n]);\nreturn !net_create(1) || !two_create(1); }\n'
    )
    files = tmp_path / "main.c", tmp_path / "two.o", guarded.library.files[0]
    flags = "-std=c99", "-pedantic", "-Wall", "-Werror", "-pthread"
    output_of("cc", *flags, *files, "-o", tmp_path / "main")
    assert tuple(output_of(tmp_path / "main").split("|")[:-1]) == names


def test_the_example_classifies_pictures(guarded, examples, tmp_path):
    code, program = guarded.library.files[0], tmp_path / "classify"
    if subprocess.run(
        ["cc", "-E", "-include", "stb/stb_image.h", "-xc", "/dev/null", "-o", "/dev/null"]
    ).returncode:
        pytest.skip("needs libstb-dev")
    source = examples / "c/classify.c"
    output_of("cc", f"-I{code.parent}", source, code, "-pthread", "-lm", "-o", program)
    pictures = sorted((examples / "fashion/samples").glob("*.png"))
    cut_out = Image.open(pictures[0]).convert("L")
    cut_out.putalpha(cut_out.point(lambda level: 255 * (level > 40)))
    cut_out.save(tmp_path / "cut_out.png")
    pictures.append(tmp_path / "cut_out.png")
    guesses = [each.top[0] for each in guarded.model.predict(pictures)]
    assert output_of(program, *pictures).splitlines() == [
        f"{path}: {it.label} ({it.probability:.1%})"
        for path, it in zip(pictures, guesses, strict=True)
    ]


@pytest.mark.parametrize("mode", ["crop", "letterbox"])
def test_the_header_says_how_pictures_are_prepared(mode):
    metadata = cnndsl.Metadata().with_input(fitting=Fitting(mode, 0.95, background=0))
    model = cnndsl.parse("input 8x8x3 | maxpool 2", cnndsl.Weights({}, metadata), "numpy")
    notes = " ".join(next(inputs_of(model)).notes)
    assert ("keeping 0.95" in notes) == (mode == "crop")  # A letterbox keeps everything.
    assert "Transparent pixels lie on the grey level 0." in notes


def test_the_command_replaces_its_own_header_only(cli, tmp_path):
    (network := tmp_path / "a.cnn").write_text("let n = 2\ninput 4 | dense n")
    code, header = tmp_path / "out/libnet.so", tmp_path / "out/net.h"
    for n in (3, 5):
        done = cli("compile", network, "-o", code, "--set", f"n={n}", "--json")
        assert json.loads(done.stdout)["files"] == [str(code), str(header)]
        assert f"NET_OUTPUT_SIZE {n} " in header.read_text() and "untrained" in done.stderr
        assert "match" not in done.stderr
    done = cli("compile", network, "-o", code.with_name("net.o"))
    assert "libnet.so may no longer match" in done.stderr
    header.write_text("/* mine */")
    before, done = code.read_bytes(), cli("compile", network, "-o", code)
    assert done.exit_code == 1 and "net.h already exists" in done.stderr
    assert (header.read_text(), code.read_bytes()) == ("/* mine */", before)


@pytest.mark.parametrize(("name", "prefix"), [("libnet.so", "net"), ("library.so", "library")])
def test_the_prefix_is_the_name_less_lib(name, prefix):
    assert prefix_of(Path(name)) == prefix


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("libmy-net.so", "native", "name the file libmy_net.so"),
        ("library-2.so", "native", "name the file library_2.so"),
        ("3d.o", "native", "C does not allow"),
        ("lib.so", "native", "name the file libnet.so"),
        ("libsem.so", "native", "the C library has"),
        ("x.o", "native", "X_OK"),
        ("net.dll", "native", "Linux"),
        ("libnet.dylib", "native", "Linux"),
        ("net.o", "aarch64-apple-darwin", "aarch64-linux-gnu"),
        ("net.o", "x86_64-pc-windows-msvc", "x86_64-linux-gnu"),
    ],
)
def test_what_cannot_be_written_is_refused(fashion, tmp_path, name, target, message):
    with pytest.raises(cnndsl.Error, match=message):
        fashion.compile_library(tmp_path / name, target)
    assert not any(tmp_path.iterdir())


def test_a_layer_that_runs_in_numpy_is_refused_by_name(tmp_path):
    with pytest.raises(
        cnndsl.Error, match=r"`maxpool1` cannot be compiled.* MaxPool has no kernel"
    ):
        cnndsl.parse("input 1x1x2 | maxpool 2 dilation=2 pad=1").compile_library(tmp_path / "net.o")
    assert not any(tmp_path.iterdir())


@cnndsl.layer
def centred(scope: cnndsl.Scope, x: cnndsl.Tensor, /) -> cnndsl.Tensor:
    """Take away the batch's mean."""
    return x - cnndsl.ops.mean(x)


@cnndsl.hookimpl
def cnndsl_layers():
    return [centred]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "input 4 | dense 4 | centred",
            "`centred1` cannot be compiled, as it needs the whole batch",
        ),
        ("input 40000x40000x1 | conv 1 n=4096", "GB of memory"),
    ],
)
def test_so_is_one_that_mixes_samples_or_is_too_large(tmp_path, source, message):
    (registry := cnndsl.Registry()).register(sys.modules[__name__])
    with pytest.raises(cnndsl.Error, match=message):
        cnndsl.parse(source, registry=registry).compile_library(tmp_path / "net.o")


def test_a_missing_linker_gives_the_install_command(fashion, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(linker, "find_spec", lambda name: None)
    with pytest.raises(cnndsl.Error, match=r"pip install .cnndsl\[linker\]"):
        fashion.compile_library(tmp_path / "libnet.so")
