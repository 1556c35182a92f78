"""Train `zoo:detector` and Ultralytics' YOLOv8n from scratch, and score both with pycocotools.

    python benchmarks/detection.py BCCD/ [--threads 2] [--only cnndsl|pretrained|ultralytics]

The folder is in Pascal VOC's layout, with lists named `trainval` and `test`. cnndsl has its default
settings, and runs a second time with `--pretrained`. So has Ultralytics, but for 40 epochs at 320
pixels, images held in memory, and no validation between epochs. A time runs from reading the data
to the end of the last epoch. It needs the packages ultralytics and pycocotools.
"""

import argparse
import contextlib
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

import cnndsl

SIZE, LEAST_SCORE = 320, 0.001


def read(folder, part):
    """For each image's path: its width and height, and rows of (corners…, class name)."""
    images = {}
    for stem in (folder / f"ImageSets/Main/{part}.txt").read_text().split():
        root, rows = ElementTree.parse(folder / f"Annotations/{stem}.xml"), []
        for each in root.findall("object"):
            corners = ("xmin", "ymin", "xmax", "ymax")
            left, top, right, bottom = (float(each.findtext(f"bndbox/{it}")) for it in corners)
            if left < right and top < bottom:  # VOC counts pixels from 1
                rows.append((left - 1, top - 1, right, bottom, each.findtext("name")))
        size = [int(root.findtext(f"size/{side}")) for side in ("width", "height")]
        images[folder / f"JPEGImages/{stem}.jpg"] = size, rows
    return images


def coco_scores(test, found, classes):
    """`found` has rows of (corners…, class name, score) for each image."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def record(image, left, top, right, bottom, name, score=1):
        box = [left, top, right - left, bottom - top]
        where = {"image_id": image, "category_id": classes.index(name), "bbox": box}
        return where | {"area": box[2] * box[3], "score": score, "iscrowd": 0}

    objects = [record(at, *row) for at, (_, rows) in enumerate(test.values()) for row in rows]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": at} for at in range(len(test))],
        "categories": [{"id": at} for at in range(len(classes))],
        "annotations": [each | {"id": at} for at, each in enumerate(objects, 1)],
    }
    truth.createIndex()
    results = [record(at, *row) for at, rows in enumerate(found) for row in rows]
    judge = COCOeval(truth, truth.loadRes(results), "bbox")
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    return judge.stats[1], judge.stats[0]


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def run_cnndsl(args, test, pretrained):
    model = cnndsl.load("zoo:detector", threads=args.threads, pretrained=pretrained, seed=args.seed)
    start = clocks()
    model.fit(args.data, seed=args.seed)
    seconds, own = clocks() - start, model.evaluate(args.data).metrics
    found = [
        [(*it["box"], it["label"], it["score"]) for it in each.answer["boxes"]]
        for each in model.predict(list(test), confidence=LEAST_SCORE)
    ]
    return seconds, found, (own["map50"], own["map"])


def import_ultralytics(threads):
    """Kept off the network, and to our number of threads."""
    os.environ["YOLO_OFFLINE"] = "1"
    import torch

    try:
        import torchvision
    except RuntimeError:  # Its compiled operators do not load beside a CPU-only PyTorch.
        for name in [it for it in sys.modules if it.startswith("torchvision")]:
            del sys.modules[name]
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
        import torchvision
        from ultralytics.utils.nms import TorchNMS

        torchvision.ops.nms = TorchNMS.nms
    import ultralytics.data.utils

    ultralytics.data.utils.check_font = lambda name: None  # which would download one
    ultralytics.utils.torch_utils.NUM_THREADS = threads
    return ultralytics


def write_for_yolo(folder, parts, classes):
    for part, images in parts.items():
        for kind in ("images", "labels"):
            (folder / kind / part).mkdir(parents=True)
        for path, ((width, height), rows) in images.items():
            shutil.copy(path, folder / "images" / part)
            lines = (
                f"{classes.index(name)} {(left + right) / 2 / width} {(top + bottom) / 2 / height} "
                f"{(right - left) / width} {(bottom - top) / height}\n"
                for left, top, right, bottom, name in rows
            )
            (folder / "labels" / part / f"{path.stem}.txt").write_text("".join(lines))
    described = {"path": str(folder), "names": classes} | {it: f"images/{it}" for it in parts}
    (folder / "data.yaml").write_text(json.dumps(described))
    return folder / "data.yaml"


def run_ultralytics(args, train, test, classes):
    model, ends = import_ultralytics(args.threads).YOLO("yolov8n.yaml"), []
    model.add_callback("on_train_epoch_end", lambda _: ends.append(clocks()))
    with tempfile.TemporaryDirectory() as folder:
        data = write_for_yolo(Path(folder), {"train": train, "val": test}, classes)
        lean = {"cache": "ram", "val": False, "plots": False, "device": "cpu", "project": folder}
        start = clocks()
        own = model.train(data=data, epochs=args.epochs, imgsz=SIZE, seed=args.seed, **lean).box
        results = [model.predict(it, imgsz=SIZE, conf=LEAST_SCORE, verbose=False)[0] for it in test]
    found = [
        [(*box, classes[int(label)], score) for *box, score, label in it.boxes.data.tolist()]
        for it in results
    ]
    return ends[-1] - start, found, (own.map50, own.map)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=40, help="Ultralytics' epochs.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", action="append", choices=["cnndsl", "pretrained", "ultralytics"])
    args = parser.parse_args()

    train, test = read(args.data, "trainval"), read(args.data, "test")
    classes = sorted({row[4] for _, rows in train.values() for row in rows})
    runs = {
        "cnndsl": lambda: run_cnndsl(args, test, pretrained=False),
        "pretrained": lambda: run_cnndsl(args, test, pretrained=True),
        "ultralytics": lambda: run_ultralytics(args, train, test, classes),
    }
    columns = ("seconds", "CPU seconds", "mAP50", "mAP", "own mAP50", "own mAP")
    print(" " * 12 + "".join(f"{each:>12}" for each in columns))
    for name in [it for it in runs if it in (args.only or runs)]:
        with contextlib.redirect_stdout(sys.stderr):
            seconds, found, own = runs[name]()
            scores = (*coco_scores(test, found, classes), *own)
        cells = [*(f"{it:12.0f}" for it in seconds), *(f"{it:12.4f}" for it in scores)]
        print(f"{name:12}" + "".join(cells), flush=True)


if __name__ == "__main__":
    main()
