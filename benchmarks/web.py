"""A WebAssembly module against onnxruntime-web's, in headless Chromium, on one thread each.

npm install --prefix /some/folder onnxruntime-web
python benchmarks/web.py /some/folder [NAME:BATCH...]    # needs selenium, chromedriver and wasm-ld
"""

import argparse
import json
import os
import shutil
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from cases import Case, make_files
from selenium import webdriver

CASES = ["fashion:1:28x28x1", "fashion:32:28x28x1", "cifar:1", "mobilenetv2:1"]
ORT_FILES = ("ort.wasm.min.mjs", "ort-wasm-simd-threaded.mjs", "ort-wasm-simd-threaded.wasm")
# Engines take turns, so that a busy spell on the machine falls on both. Each gives its median.
RACE = """
const [folder, batch, shape, last, first, done] = arguments;
(async () => {
  const ort = await import("./ort.wasm.min.mjs");  // it has no other backend
  ort.env.wasm.numThreads = 1;
  const session = await ort.InferenceSession.create(`${folder}/model.onnx`);
  const net = await (await import(`./${folder}/net.js`)).load();
  const ours = Float32Array.from(last);
  const theirs = { [session.inputNames[0]]: new ort.Tensor(Float32Array.from(first), shape) };
  const engines = [
    async () => net.run(ours, batch),
    async () => (await session.run(theirs))[session.outputNames[0]].data,
  ].map((run) => ({ run, times: [] }));
  for (let round = -4; round < 15; round++) {  // the browser optimises the code during the first
    for (const engine of engines) {
      let [calls, start] = [0, performance.now()];
      for (; performance.now() - start < 100; calls++) engine.output = await engine.run();
      if (round >= 0) engine.times.push((performance.now() - start) / calls);
      await new Promise((resume) => setTimeout(resume));
    }
  }
  return engines.map(({ times, output }) => [times.sort((a, b) => a - b)[7], [...output]]);
})().catch(String).then(done);
"""


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def start_chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.arguments.extend(["--headless", "--disable-background-networking"])
    options.arguments.extend(["--no-sandbox"] * (os.geteuid() == 0))
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"performance": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


def race(browser, case):
    x = case.samples(case.batch)
    first = np.moveaxis(x, -1, 1)
    arrays = [each.ravel().tolist() for each in (x, first)]
    found = browser.execute_async_script(RACE, case.file("").name, case.batch, first.shape, *arrays)
    if isinstance(found, str):
        raise SystemExit(found)
    (ours, _), (theirs, _), wanted = *found, case.expected()[0][: case.batch].ravel()
    errors = [np.abs(output[: wanted.size] - wanted).max() for _, output in found]
    sizes = [case.file(each).stat().st_size / 1e6 for each in ("net.wasm", "model.onnx")]
    print(
        f"{case.title:18} {case.batch:5} {ours:8.3f} {theirs:8.3f} {theirs / ours:5.1f}x",
        *(f"{each / np.abs(wanted).max():7.0e}" for each in errors),
        *(f"{each:7.1f}" for each in sizes),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("npm", type=Path, help="the folder that holds node_modules")
    parser.add_argument("cases", nargs="*", default=CASES, metavar="NAME:BATCH[:HxWxC]")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "cnndsl-web"))
    given = parser.parse_args()
    cases = [Case.parse(each, given.cache) for each in given.cases]
    for case in cases:
        make_files(case, "float32", None)
        case.model().compile_library(case.file("net.wasm"))
    package = given.npm / "node_modules/onnxruntime-web"
    for name in ORT_FILES:
        shutil.copy(package / "dist" / name, given.cache)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=given.cache))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with start_chromium() as browser:
        browser.get(address := f"http://127.0.0.1:{server.server_port}/")
        version = json.loads((package / "package.json").read_text())["version"]
        print(f"Chromium {browser.capabilities['browserVersion']}, onnxruntime-web {version}")
        print("ours and theirs:   batch      milliseconds  ratio           error       megabytes")
        for case in cases:
            race(browser, case)
        events = [json.loads(each["message"])["message"] for each in browser.get_log("performance")]
    sent = [each["params"] for each in events if each["method"] == "Network.requestWillBeSent"]
    asked = [each["request"]["url"] for each in sent if each["documentURL"] == address]
    print(
        len(asked), "requests; outside:", [each for each in asked if not each.startswith(address)]
    )


if __name__ == "__main__":
    main()
