"""Writing boxes in the three formats. An object is (name, left, top, right, bottom), from 0."""

import json
from xml.etree import ElementTree
from xml.sax.saxutils import escape


def voc(objects, size, more=""):
    boxes = "".join(
        f"<object><name>{escape(name)}</name>{more}<bndbox><xmin>{left + (left < right)}</xmin>"
        f"<ymin>{top + (top < bottom)}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox>"
        "</object>"
        for name, left, top, right, bottom in objects
    )
    stated = f"<size><width>{size[1]}</width><height>{size[0]}</height></size>"
    return f"<annotation>{stated}{boxes}</annotation>"


def yolo(objects, size, names):
    height, width = size
    return "".join(
        f"{names.index(name)} {(left + right) / 2 / width:.6f} {(top + bottom) / 2 / height:.6f} "
        f"{(right - left) / width:.6f} {(bottom - top) / height:.6f}\n"
        for name, left, top, right, bottom in objects
    )


def coco(objects_by_file, size, names, **more):
    """The ids have gaps."""
    images = [
        {"id": 7 * at, "file_name": file, "height": size[0], "width": size[1]}
        for at, file in enumerate(objects_by_file)
    ]
    annotations = [
        {"image_id": 7 * at, "category_id": 1 + 9 * names.index(name), "iscrowd": 0}
        | {"bbox": [left, top, right - left, bottom - top], **more}
        for at, objects in enumerate(objects_by_file.values())
        for name, left, top, right, bottom in objects
    ]
    categories = [{"id": 1 + 9 * at, "name": name} for at, name in enumerate(names)][::-1]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def converted_bccd(bccd, folder, most=None):
    """BCCD as Ultralytics lays it out in `yolo/`, and as Roboflow does in `coco/`."""
    names, size = ["Platelets", "RBC", "WBC"], (480, 640)
    for part, listing in (("train", "trainval"), ("test", "test")):
        homes = folder / "yolo/images" / part, folder / "coco" / part, folder / "yolo/labels" / part
        for home in homes:
            home.mkdir(parents=True)
        found = {}
        for stem in (bccd / f"ImageSets/Main/{listing}.txt").read_text().split()[:most]:
            found[f"{stem}.jpg"] = objects = []
            for each in ElementTree.parse(bccd / f"Annotations/{stem}.xml").findall("object"):
                x, y, right, bottom = (int(it.text) for it in each.find("bndbox"))
                objects.append(
                    (each.findtext("name"), x - (x < right), y - (y < bottom), right, bottom)
                )
            (homes[2] / f"{stem}.txt").write_text(yolo(objects, size, names))
            for home in homes[:2]:
                (home / f"{stem}.jpg").write_bytes((bccd / f"JPEGImages/{stem}.jpg").read_bytes())
        (homes[1] / "_annotations.coco.json").write_text(coco(found, size, names))
    (folder / "yolo/data.yaml").write_text(f"train: images/train\nval: images/test\nnames: {names}")
