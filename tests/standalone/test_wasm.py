"""WebAssembly modules, as a program in Node and a visitor to the example page meet them."""

import json
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec

import numpy as np
import pytest
from browsers import PHONE
from driving import samples
from in_node import compiled, error_in_node, in_node, outputs_in_node
from PIL import Image, ImageOps

import cnndsl
from cnndsl_plugins.numba_backend.standalone import linker

pytestmark = pytest.mark.skipif(
    not (shutil.which("node") and (shutil.which("wasm-ld") or find_spec("ziglang"))),
    reason="needs Node and wasm-ld",
)
BRANCHED = """
input 6 as tokens
input 9x11x3 order=bgr as picture
@tokens | embedding 11 8 | flatten | dense 4 as a
@picture | conv 1 n=6 | silu | conv 3 n=6 groups=6 stride=2 | avgpool global | dense 4 as b
add { @a, @b } | softmax as sum
outputs { @sum, @b }
"""
CLASSES = ('a"b\\', "</script>", "line\nbreak\u2028", "é靴`${x}`")


@pytest.fixture(scope="module")
def fashion(examples):
    return cnndsl.load(examples / "fashion/fashion.cnn")


@pytest.fixture(scope="module")
def folder(examples, tmp_path_factory):
    return shutil.copytree(examples / "web", tmp_path_factory.mktemp("page"), dirs_exist_ok=True)


@pytest.fixture(scope="module")
def library(fashion, folder):
    return compiled(fashion, folder / "net.wasm")


@pytest.fixture(scope="module")
def branched(folder):
    model = cnndsl.parse(BRANCHED)
    first, second = model.metadata.outputs
    metadata = replace(model.metadata, outputs=(replace(first, classes=CLASSES), second))
    model = model.with_weights(cnndsl.Weights(model.weights, metadata))
    return model, compiled(model, folder / 'two "#1%.wasm', batch_size=4)


@pytest.mark.parametrize("count", [1, 7])
def test_any_batch_matches_the_reference(fashion, library, branched, count):
    assert error_in_node(library, fashion, count) < 1e-5
    assert error_in_node(branched[1], branched[0], count) < 1e-5


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_narrow_precisions_are_nearer_their_reference_than_float32_is(tmp_path, precision):
    source = "input 9x9x3 | conv 3 n=8 | relu | conv 3 n=8 groups=8 | maxpool 2 | dense 5"
    exact = cnndsl.parse(source)
    (x,) = samples(exact, 9)
    if precision == "int8":
        model = exact.quantize(x, tolerance=np.inf)
    else:
        model = cnndsl.parse(source, precision=precision)
    library = compiled(model, tmp_path / "net.wasm")
    (found,) = outputs_in_node(library, [x])
    wanted = cnndsl.parse(source, model.weights, "numpy", precision=model.options.precision)(x)
    assert np.linalg.norm(found - wanted.ravel()) < 0.6 * np.linalg.norm(exact(x) - wanted)
    said = in_node(library, "return [net.precision, net.run(Array(243).fill(NaN)).every(isNaN)]")
    assert said == [precision, True]


def test_it_describes_itself_and_class_names_stay_text(branched):
    inputs, outputs = in_node(branched[1], "return [net.inputs, net.outputs]")
    assert [(it["name"], it["shape"]) for it in inputs] == [
        ("tokens", [6]),
        ("picture", [9, 11, 3]),
    ]
    assert [(tuple(it["classes"]), it["activation"]) for it in outputs] == [
        (CLASSES, "softmax"),
        ((), None),
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("net.run([t, p.subarray(1)])", '"picture" needs 297 values, for a batch of 1 of 9x11x3'),
        ("net.run({ tokens: t, picture: p }, 2)", '"tokens" needs 12 values'),
        ("net.run([t, p], 1.5)", "a batch cannot be 1.5"),
        ("net.run(p)", "in a list or by name: tokens, picture"),
        ("net.run({ tokens: t, photo: p })", "in a list or by name: tokens, picture"),
        ("net.run([t.map((x) => [x]), p])", "a flat array of numbers"),
        ("net.run([t.fill(11), p])", "an embedding has no such index"),
        ("load(new Uint8Array(9))", "the network is damaged"),
        ("load(Buffer.from('0061736d01000000', 'hex'))", "not written by this version"),
    ],
)
def test_a_mistake_is_named(branched, call, message):
    body = f"const t = Array(6).fill(0), p = new Uint8Array(297); return {call}"
    assert message in in_node(branched[1], body)


def test_memory_stays_the_same_and_results_are_the_callers(library):
    body = """
    const first = net.run(new Uint8Array(784).fill(9)), kept = [...first];
    WebAssembly.Memory.prototype.grow = () => { throw "grown"; };
    for (const batch of [0, 300, 1, 2]) net.run(new Uint8Array(784 * batch), batch);
    return [first, kept, net.run(new Uint8Array(784).fill(9))];
    """  # had the module itself grown, the script's views of its memory would be detached
    first, kept, again = in_node(library, body)
    assert first == kept == again and any(first)


def test_the_command_replaces_its_own_script_only(cli, tmp_path):
    (network := tmp_path / "a.cnn").write_text("input 4 | dense 2")
    module, script = tmp_path / "net.wasm", tmp_path / "net.js"
    for flags in ([], ["--target", "wasm32-unknown-unknown"]):
        done = cli("compile", network, "-o", module, "--json", *flags)
        assert json.loads(done.stdout)["files"] == [str(module), str(script)]
    script.write_text("// mine")
    done = cli("compile", network, "-o", module)
    assert done.exit_code == 1 and script.read_text() == "// mine"


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("net.wasm", "aarch64", "a .wasm file is for `--target wasm32`"),
        ("net.o", "wasm32", "a .wasm file is for `--target wasm32`"),
        ("net.wasm", "native", r"`wasm-ld`(.|\n)*pip install"),
    ],
)
def test_what_cannot_be_written_is_refused(fashion, tmp_path, monkeypatch, name, target, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(linker, "find_spec", lambda name: None)
    with pytest.raises(cnndsl.Error, match=message):
        fashion.compile_library(tmp_path / name, target)
    assert not any(tmp_path.iterdir())


def test_a_network_that_needs_more_than_4_gb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(cnndsl.memory, "available_bytes", lambda: 2**40)
    model = cnndsl.parse("input 512x512x4 | conv 1 n=4400 | softmax | reduce max")
    with pytest.raises(cnndsl.Error, match="WebAssembly has only 4 GiB"):
        model.compile_library(tmp_path / "net.wasm")


@pytest.fixture(scope="module")
def address(library, folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def answer_of(page, other_than="Draw"):
    from selenium.webdriver.support.wait import WebDriverWait

    answer = page.find_element("id", "answer")
    WebDriverWait(page, 60, 0.02).until(lambda _: not answer.text.startswith(other_than))
    return answer.text


@pytest.fixture
def page(visit, address):
    opened = visit(address, PHONE)
    assert answer_of(opened, "Loading") == "Draw, or pick a picture"
    return opened


def pick(page, path):
    page.find_element("id", "clear").click()
    page.find_element("id", "file").send_keys(str(path))
    return answer_of(page)


def test_the_page_gives_the_models_answer_and_asks_only_its_server(
    page, fashion, examples, address
):
    pictures = sorted((examples / "fashion/samples").glob("*.png"))
    guesses = [each.top[0] for each in fashion.predict(pictures)]
    wanted = [f"{each.label}, {each.probability:.0%}" for each in guesses]
    assert [pick(page, each) for each in pictures] == wanted
    asked = page.execute_script("return performance.getEntriesByType('resource').map(e => e.name)")
    assert set(asked) == {address + each for each in ("page.js", "net.js", "net.wasm")}
    assert page.execute_script("return document.documentElement.scrollWidth") <= PHONE[0]


def test_a_dark_shoe_on_white_is_inverted_and_text_is_refused(page, examples, tmp_path):
    shoe = ImageOps.invert(Image.open(examples / "fashion/samples/sneaker.png"))
    shoe.crop((0, 4, 28, 24)).resize((700, 500)).convert("RGB").save(tmp_path / "shoe.jpg")
    assert pick(page, tmp_path / "shoe.jpg").startswith("Sneaker")
    assert "cannot read README.md" in pick(page, examples / "web/README.md")


@pytest.mark.parametrize("by", ["keys", "pointer"])
def test_two_legs_are_trousers(page, by):
    from selenium.webdriver import ActionChains, Keys

    if by == "keys":
        legs = Keys.UP * 12 + Keys.RIGHT * 2 + Keys.DOWN * 12
        ActionChains(page).send_keys(Keys.TAB, Keys.LEFT + Keys.DOWN * 6, " ", legs).perform()
    else:
        pen = ActionChains(page, duration=0).move_to_element(page.find_element("id", "pad"))
        pen.move_by_offset(-35, 150).click_and_hold().move_by_offset(15, -300)
        pen.move_by_offset(40, 0).move_by_offset(15, 300).release().perform()
    assert answer_of(page).startswith("Trouser")


def test_image_data_is_read_as_a_picture_file_is(page, branched, library, fashion):
    script = """
    const [file, tokens, data, width, done] = arguments;
    import(file).then((module) => module.load()).then((net) => {
      const picture = new ImageData(Uint8ClampedArray.from(data), width);
      return [...(tokens ? net.run({ tokens, picture })[1] : net.run(picture))];
    }).catch(String).then(done);
    """
    colours = np.random.default_rng(0).integers(256, size=(28, 28, 4), dtype=np.uint8)
    grey = Image.alpha_composite(Image.new("RGBA", (28, 28), "white"), Image.fromarray(colours))
    (wanted,) = fashion(np.asarray(grey.convert("L"))[None, ..., None])
    found = page.execute_async_script(script, "./net.js", None, colours.ravel().tolist(), 28)
    np.testing.assert_allclose(found, wanted, atol=0.1)  # pixels are rounded once, not twice

    colours = colours[:9, :11] | np.uint8([0, 0, 0, 255])
    call = partial(page.execute_async_script, script, "./two %22%231%25.js", [0] * 6)
    _, wanted = branched[0](np.zeros((1, 6)), colours[None, ..., 2::-1])
    np.testing.assert_allclose(call(colours.ravel().tolist(), 11), wanted[0], rtol=1e-4)
    assert "is 9x11x3, not a picture 11 high and 9 wide" in call(colours.ravel().tolist(), 9)
