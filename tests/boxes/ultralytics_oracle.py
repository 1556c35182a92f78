"""Exports untrained YOLOs, and saves their boxes on photo.png, all in the current folder.

It runs as a program, since importing Ultralytics changes how Pillow opens files.
"""

import sys
from contextlib import suppress

import numpy as np
import torch
from PIL import Image
from ultralytics import YOLO
from ultralytics.utils.nms import TorchNMS

try:
    import torchvision
except RuntimeError:  # Its operators are missing beside some builds of torch.
    for name in ("nms", "qnms"):
        with suppress(RuntimeError):
            torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
    import torchvision
torchvision.ops.nms = TorchNMS.nms

pixels = np.full((160, 160, 3), 114, np.float32)
pixels[26:133] = Image.open("photo.png")
for name in sys.argv[1:]:
    torch.manual_seed(0)
    yolo = YOLO(f"{name}.yaml")
    with torch.no_grad():  # With its batchnorms fitted to the photo, its scores vary.
        for layer in yolo.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
                layer.bias.fill_(1)
        batch = torch.tensor(pixels / 255).permute(2, 0, 1)[None]
        yolo.model.train()(torch.cat([batch, batch.flip(2), batch.flip(3)]))
        scores = yolo.model.eval()(batch)[0][0, 4:].amax(0)
        for branch in yolo.model.model[-1].cv3:  # A fifth of the candidates then pass 0.27.
            branch[-1].bias -= scores.quantile(0.8).logit() + 1
    yolo.model.names = {at: f"it's {at}" for at in range(80)}
    exported = YOLO(yolo.export(format="onnx", imgsz=160, simplify=False), "detect")
    np.save(name, exported.predict("photo.png", imgsz=160)[0].boxes.data.numpy())
