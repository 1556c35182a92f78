"""Train `zoo:unet_resnet18 --pretrained` in cnndsl and in plain PyTorch, and compare mean IoU.

    python benchmarks/segmentation.py camvid/ [--epochs 8] [--seed 0] [--save unet.safetensors]

The folder has train/ and test/, each with images/ and masks/. The images share one size, and a mask
holds class numbers, with 255 for void. Both sides start from the same weights. PyTorch has its own
reading, shuffling, loop, optimizer and metric.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from cases import in_pytorch
from PIL import Image

import cnndsl

VOID, BATCH, LR, WARM_UP = 255, 4, 0.0005, 0.05


def read(part):
    x, y = (
        torch.from_numpy(np.stack([Image.open(it) for it in sorted((part / kind).iterdir())]))
        for kind in ("images", "masks")
    )
    return x.permute(0, 3, 1, 2), y


def train(net, x, y, epochs):
    steps = epochs * math.ceil(len(x) / BATCH)
    rising = int(WARM_UP * steps)

    def rate(step):
        falling = (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
        return (step + 1) / (rising + 1) if step < rising else falling

    optimizer = torch.optim.Adam(net.parameters(), LR, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
    net.train()
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(BATCH):
            images, masks, flipped = x[rows].float(), y[rows].long(), torch.rand(len(rows)) < 0.5
            images[flipped], masks[flipped] = images[flipped].flip(-1), masks[flipped].flip(-1)
            optimizer.zero_grad()
            F.cross_entropy(net(images), masks, ignore_index=VOID).backward()
            optimizer.step()
            schedule.step()


@torch.no_grad()
def mean_iou(net, x, y, classes):
    net.eval()
    answers = torch.cat([net(images.float()).argmax(1) for images in x.split(BATCH)])
    pairs = (y.long() * classes + answers)[y != VOID]
    counts = pairs.bincount(minlength=classes**2).view(classes, classes)
    return (counts.diag() / (counts.sum(0) + counts.sum(1) - counts.diag())).nanmean().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", help="Keep the weights that cnndsl trained.")
    args = parser.parse_args()

    (x, y), test = read(args.data / "train"), read(args.data / "test")
    classes = int(y[y != VOID].max()) + 1
    model = cnndsl.load(
        "zoo:unet_resnet18",
        pretrained=True,
        values={"classes": classes},
        input_shape=(*y.shape[1:], 3),
        seed=args.seed,
    )
    net = in_pytorch(model)

    start = time.process_time()
    recipe = {"optimizer": "adam", "lr": LR, "retune": 1, "schedule": "cosine", "batch_size": BATCH}
    model.fit(
        args.data / "train",
        epochs=args.epochs,
        augment="flip",
        ignore=VOID,
        seed=args.seed,
        **recipe,
    )
    seconds = time.process_time() - start
    ours = model.evaluate(args.data / "test").metrics["mean_iou"]
    checked = mean_iou(in_pytorch(model), *test, classes)
    print(f"cnndsl   {ours:.4f} in {seconds:.0f} CPU s ({checked:.4f} in PyTorch)", flush=True)
    if args.save:
        model.save(args.save)

    torch.manual_seed(args.seed)
    start = time.process_time()
    train(net, x, y, args.epochs)
    seconds = time.process_time() - start
    print(f"PyTorch  {mean_iou(net, *test, classes):.4f} in {seconds:.0f} CPU s")


if __name__ == "__main__":
    main()
