"""Whatever is done to a .cfg or its weights, the import gives a network or a `cnndsl.Error`."""

import random

from darknet_helpers import config, conv, read, saved

import cnndsl

SOUND = config(
    conv(8, 3, "pad=1 batch_normalize=1"),
    "maxpool size=2 stride=2",
    "route layers=-1 groups=2 group_id=1",
    "shortcut from=0 activation=mish",
    "avgpool",
    "scale_channels from=-2",
    "reorg stride=2",
    "upsample stride=2",
    conv(7, 1, "", "linear"),
    "yolo mask=0 anchors=10,14,23,27 classes=2 num=2 scale_x_y=1.1",
    "route layers=1,-3",
    "dropout probability=.1",
    "connected output=3",
    "softmax",
)
KINDS = """convolutional connected maxpool avgpool route shortcut upsample reorg softmax dropout
    scale_channels sam activation logistic cost yolo region net"""
KEYS = """filters size stride stride_x pad padding groups group_id dilation batch_normalize layers
    from output activation scale probability classes num anchors mask height width channels scale_wh
    scale_x_y new_coords softmax letter_box"""
VALUES = [*map(str, range(-3, 9)), "", "-1,-2", "0,1", "1,1", "4096", "65536", "9" * 9, "9" * 12]
VALUES += ["1e9", "1e-9", ".5", "nan", "mish", "9" * 20 + "e9"]


def mutated(seed):
    choose, lines = random.Random(seed).choice, SOUND.splitlines()
    for _ in range(choose([1, 1, 2, 4])):
        at, key, value = choose(range(len(lines))), choose(KEYS.split()), choose(VALUES)
        line, (old_key, _, old_value) = lines[at], lines[at].partition("=")
        cut = choose(range(len(line) + 1))
        lines[at : at + 1] = choose(
            [
                *[[f"{old_key}={value}" if old_value else line]] * 3,
                *[[line, f"{key}={value}"]] * 2,
                [f"{key}={old_value}"],
                [f"[{choose(KINDS.split())}]", *[line] * choose([0, 1])],
                [line[:cut] + chr(choose(range(256))) + line[cut + 1 :]],
                [],
            ]
        )
    return "\n".join(lines).encode("latin-1")


def mutated_weights(content, seed):
    choose = random.Random(seed).choice
    at = choose([choose(range(20)), choose(range(len(content)))])
    return choose([content, content[:at], content[:at] + b"\xff\x7f" + content[at + 2 :]])


def test_a_changed_file_gives_a_network_or_an_error(tmp_path):
    (path, weights), networks = saved(tmp_path, SOUND), 0
    content = weights.read_bytes()
    for seed in range(200):
        path.write_bytes(mutated(seed))
        weights.write_bytes(mutated_weights(content, seed))
        try:
            found = read(path, weights=weights if seed % 2 else None)
        except cnndsl.Error as error:
            assert "net." in error.message
        else:
            networks += bool(cnndsl.parse(*found, "numpy").network.outputs)
    assert 10 < networks < 190
