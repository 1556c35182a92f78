"""Any label file gives boxes or an error, and runs and fetches nothing."""

import json
import socket
from contextlib import suppress
from copy import deepcopy
from random import Random
from xml.etree import ElementTree

import pytest
import yaml
from json_mutation import ODD, mutated
from label_files import coco
from label_layouts import LAYOUTS, NAMES, PHOTO, SIZE, TXT_A, XML_A, A, B, load, rows_of, saved

import cnndsl


def changed_xml(text, random):
    root = ElementTree.fromstring(text)
    parent, other = random.choices(list(root.iter()), k=2)
    way = random.randrange(4)
    if way == 0:
        parent.tag = other.tag
    elif way == 1:
        parent.append(deepcopy(other))
    elif way == 2 and len(parent):
        parent.remove(random.choice(list(parent)))
    else:
        parent.text = str(random.choice(ODD))
    return ElementTree.tostring(root, "unicode")


def changed(name, text, random):
    """Mostly in its structure, and otherwise at any character."""
    if random.random() < 0.3:
        at, piece = random.randrange(len(text)), random.choice([*ODD, *"-.:/\n"])
        return f"{text[:at]}{piece}{text[at + random.choice([0, 1, 3, 9]) :]}"
    text = text.removeprefix("\ufeff")
    if name.endswith(".json"):
        return json.dumps(mutated(json.loads(text), random))
    if name.endswith(".yaml"):
        # Not `..`, which names the folders of the other tests.
        return yaml.dump(mutated(yaml.safe_load(text), random, [it for it in ODD if it != ".."]))
    if name.endswith(".xml"):
        return changed_xml(text, random)
    rows = mutated([line.split() for line in text.splitlines()], random)
    return "\n".join(" ".join(map(str, it)) if isinstance(it, list) else str(it) for it in rows)


def try_one(folder, files, random):
    name = random.choice([name for name, text in files.items() if text and len(text) > 1])
    saved(folder, {name: changed(name, files[name], random).encode(errors="surrogatepass")})
    try:
        with suppress(cnndsl.Error):
            data = load(folder, part=random.choice(["train", "test"]))
            for *box, place in rows_of(data)[0] if data.targets[0] else ():
                assert 0 <= box[0] <= box[2] <= 40 and 0 <= box[1] <= box[3] <= 20
                assert -2 - len(data.classes) < place < len(data.classes)
    finally:
        saved(folder, {name: files[name]})


@pytest.mark.parametrize("layout", LAYOUTS)
def test_damaged_labels_give_boxes_or_an_error(layout, tmp_path):
    random = Random(layout)
    saved(tmp_path, LAYOUTS[layout])
    for _ in range(20):
        try_one(tmp_path, LAYOUTS[layout], random)


def test_labels_run_nothing_and_fetch_nothing(tmp_path):
    secret, made = saved(tmp_path, {"secret": "swordfish"}) / "secret", tmp_path / "made"
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        named = XML_A.replace("cat", "&b;")
        include = f'<include xmlns="http://www.w3.org/2001/XInclude" href="{url}"/>'
        tag = f"!!python/object/apply:os.mkdir ['{made}']"
        refused = [
            {"a.xml": f'<!DOCTYPE a [<!ENTITY b SYSTEM "{secret.as_uri()}">]>{named}'},
            {"a.xml": f'<!DOCTYPE a [<!ENTITY b SYSTEM "{url}">]>{named}'.encode("utf-16")},
            {"a.xml": f'<!DOCTYPE a SYSTEM "{url}/a.dtd">{XML_A}'},
            {"a.txt": TXT_A, "data.yaml": f"names: {NAMES}\ntrain: {url}/a\ndownload: {url}/a.zip"},
            {"a.txt": TXT_A, "data.yaml": f"names: {NAMES}\ntrain: {secret}"},
            {"a.txt": TXT_A, "train.txt": f"{url}/b.jpg\n{secret}"},
        ]
        read = [
            {"a.xml": XML_A.replace("<size>", f"<path>{url}/a.jpg</path>{include}<size>")},
            {"a.txt": TXT_A, "data.yaml": f"names: {NAMES}\npath: {tag}\ndownload: mkdir {made}"},
            {"a.json": coco({f"{url}/a.jpg": A, f"{url}/b.jpg": B, str(secret): B}, SIZE, NAMES)},
        ]
        for at, files in enumerate(refused):
            with pytest.raises(cnndsl.Error) as caught:
                load(saved(tmp_path / f"refused{at}", {"a.jpg": PHOTO, **files}))
            assert "swordfish" not in str(caught.value)
        for at, files in enumerate(read):
            data = load(saved(tmp_path / f"read{at}", {"a.jpg": PHOTO, **files}))
            assert len(data) == 1 and data.classes == ("cat", "no")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):  # No connection is waiting.
            server.accept()
    assert not made.exists()
