"""Small data sets of boxes, laid out as the labelling tools save them."""

import numpy as np
from label_files import coco, voc, yolo
from PIL import Image

from cnndsl.data.loading import load_dataset

SIZE, NAMES = (20, 40), ["cat", "no"]
A, B = [("cat", 4, 2, 14, 12), ("no", 20, 0, 40, 20)], [("no", 1, 2, 3, 4)]
ROWS = {"a": [[4, 2, 14, 12, 0], [20, 0, 40, 20, 1]], "b": [[1, 2, 3, 4, 1]]}
TXT_A, TXT_B, XML_A, XML_B = yolo(A, SIZE, NAMES), yolo(B, SIZE, NAMES), voc(A, SIZE), voc(B, SIZE)
LIST, PHOTO = "cat\nno\n", None


def saved(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is PHOTO:
            Image.new("RGB", SIZE[::-1]).save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def load(path, shape=(*SIZE, 3), fitting=None, **more):
    return load_dataset(path, shape, fitting, boxes=True, **more)


def rows_of(data):
    y = data.batch(np.arange(len(data)))[1].astype(float).round(2)
    return [rows[rows[:, 4] != -1].tolist() for rows in y]


def json_of(name, objects, **more):
    return coco({name: objects}, SIZE, NAMES, **more)


# Each has image `a` to train on, and `b` held out.
LAYOUTS = {
    "Ultralytics": {
        "data.yaml": "path: /elsewhere/pets\ntrain: images/train\nval: [images/val]\ntest:\n"
        "names:\n  1: no\n  0: cat\ndownload: |\n  raise SystemExit",
        "images/train/a.jpg": PHOTO,
        "labels/train/a.txt": TXT_A,
        "labels/train.cache": "x",
        "images/val/b.jpg": PHOTO,
        "labels/val/b.txt": TXT_B,
        "runs/train/batch.jpg": PHOTO,
    },
    "Roboflow's YOLO": {
        "data.yaml": "\ufeffnames: [cat, 'no']\r\nnc: 2\r\ntrain: ../train/images\r\n"
        "val: ../valid/images\r\ntest: ../test/images",
        "train/images/a.rf.1.jpg": PHOTO,
        "train/labels/a.rf.1.txt": f"\ufeff{TXT_A}\r\n",
        "valid/images/b.jpg": PHOTO,
        "valid/labels/b.txt": TXT_B,
        "README.roboflow.txt": "x",
    },
    "CVAT's Ultralytics": {
        "data.yaml": "names: {0: cat, 1: no}\npath: .\ntrain: train.txt\nval: val.txt",
        "train.txt": "data/images/train/1.png",
        "val.txt": "data/images/val/1.png",
        "images/train/1.png": PHOTO,
        "labels/train/1.txt": TXT_A,
        "images/val/1.png": PHOTO,
        "labels/val/1.txt": TXT_B,
    },
    "CVAT's Darknet": {
        "obj.names": LIST,
        "obj.data": "classes = 2",
        "train.txt": "data/obj_train_data/a.jpg",
        "obj_train_data/a.jpg": PHOTO,
        "obj_train_data/a.txt": TXT_A,
        "obj_valid_data/b.jpg": PHOTO,
        "obj_valid_data/b.txt": TXT_B,
        "valid.txt": "C:\\data\\obj_valid_data\\b.jpg\r\n",
    },
    "labelImg's YOLO, with a list in each part": {
        "train/a.JPG": PHOTO,
        "train/a.txt": TXT_A,
        "train/classes.txt": LIST,
        "test/b.jpg": PHOTO,
        "test/b.txt": TXT_B,
        "test/classes.txt": LIST,
    },
    "CVAT's Ultralytics, from a project": {
        "data.yaml": "Train: Train.txt\nValidation: Validation.txt\nnames: {0: cat, 1: no}",
        "Train.txt": "data/images/Train/a.PNG",
        "Validation.txt": "data/images/Validation/b.PNG",
        "images/Train/a.PNG": PHOTO,
        "labels/Train/a.TXT": TXT_A,
        "images/Validation/b.PNG": PHOTO,
        "labels/Validation/b.txt": TXT_B.replace(" ", "\t"),
    },
    "CVAT's COCO": {
        "images/Train/a.jpg": PHOTO,
        "annotations/instances_Train.json": json_of("a.jpg", A, attributes={"rotation": 0.0}),
        "images/Test/a.jpg": PHOTO,
        "annotations/instances_Test.json": "\ufeff" + json_of("a.jpg", B, attributes={}),
    },
    "Label Studio's YOLO, exported twice": {
        "train/images/1f-a.jpg": PHOTO,
        "train/labels/1f-a.txt": TXT_A,
        "test/images/2e-b.jpg": PHOTO,
        "test/labels/2e-b.txt": TXT_B,
        **dict.fromkeys(("train/classes.txt", "test/classes.txt"), LIST),
        "train/notes.json": '{"categories": [{"id": 0, "name": "cat"}], "info": {}}',
    },
    "Label Studio's COCO, exported twice": {
        "train/images/1f-a.jpg": PHOTO,
        "train/result.json": json_of("..\\..\\media\\upload\\4\\1f-a.jpg", A, segmentation=[]),
        "test/images/2e-b.jpg": PHOTO,
        "test/result.json": json_of("images\\2e-b.jpg", B, segmentation=[], ignore=0),
    },
    "folders named by part and role": {
        "train_images/a.jpg": PHOTO,
        "train_labels/a.txt": TXT_A,
        "classes.txt": LIST,
        "test_images/a.jpg": PHOTO,
        "test_labels/a.txt": TXT_B,
    },
    "VOCdevkit": {
        f"VOC2007/{name}": content
        for name, content in {
            "JPEGImages/a.jpg": PHOTO,
            "Annotations/a.xml": XML_A,
            "JPEGImages/b.jpg": PHOTO,
            "Annotations/b.xml": f"\ufeff{XML_B}",
            "ImageSets/Main/trainval.txt": "a\r\n",
            "ImageSets/Main/test.txt": "b\n",
            "ImageSets/Main/cat_train.txt": "a 1",
            "ImageSets/Segmentation/train.txt": "b",
            "SegmentationClass/a.png": PHOTO,
        }.items()
    },
    "Roboflow's VOC": {
        "train/a.jpg": PHOTO,
        "train/a.xml": XML_A,
        "README.dataset.txt": "x",
        "valid/b.jpg": PHOTO,
        "valid/b.xml": XML_B,
    },
    "Roboflow's COCO": {
        "train/1.jpg": PHOTO,
        "train/_annotations.coco.json": json_of("1.jpg", A),
        "valid/1.jpg": PHOTO,
        "valid/_annotations.coco.json": json_of("1.jpg", B),
    },
    "COCO": {
        "train2017/a.jpg": PHOTO,
        "annotations/instances_train2017.json": json_of("a.jpg", A),
        "val2017/b.jpg": PHOTO,
        "annotations/instances_val2017.json": json_of("b.jpg", B),
        "annotations/person_keypoints_val2017.json": json_of("b.jpg", []),
    },
    "COCO files that share a folder of images": {
        "images/a.jpg": PHOTO,
        "train.json": json_of("/home/me/images/a.jpg", A),
        "images/b.jpg": PHOTO,
        "val.json": json_of("images\\b.jpg", B),
    },
}
