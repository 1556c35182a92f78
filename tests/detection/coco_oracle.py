"""mAP as pycocotools computes it."""

import numpy as np
import pytest


def by_pycocotools(found, truths, classes):
    """Each image has rows of (box…, class, score), and of (box…, class) as targets do.

    Gives (map50, map) for each class that has objects, by its number, and for all under "all".
    """
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{it}") for it in ("coco", "cocoeval"))

    def record(image, row, label):
        left, top, right, bottom = map(float, row[:4])
        box = [left, top, right - left, bottom - top]
        return {"image_id": image, "category_id": label, "bbox": box, "area": box[2] * box[3]}

    objects = [
        record(image, row, int(row[4] if row[4] >= 0 else -2 - row[4])) | {"iscrowd": row[4] < 0}
        for image, rows in enumerate(truths)
        for row in rows
        if row[4] != -1
    ]
    truth = coco.COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": at} for at in range(len(truths))],
        "categories": [{"id": at} for at in range(classes)],
        "annotations": [each | {"id": at} for at, each in enumerate(objects, 1)],
    }
    truth.createIndex()
    results = [
        record(image, row, int(row[4])) | {"score": float(row[5])}
        for image, rows in enumerate(found)
        for row in rows
    ]
    judge = cocoeval.COCOeval(truth, truth.loadRes(results), "bbox")
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    each = np.moveaxis(judge.eval["precision"][..., 0, -1], -1, 0)
    rows = {at: (it[0].mean(), it.mean()) for at, it in enumerate(each) if it.min() >= 0}
    return rows | {"all": (judge.stats[1], judge.stats[0])}
