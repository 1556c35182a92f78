"""Seeded signals and volumes that reach every rule for their rank."""

import random


def signal(seed):
    """A 1-D network large enough for Winograd and threads, with awkward sizes."""
    pick = random.Random(seed).choice
    n, m = pick([16, 21, 32, 50, 67]), pick([5, 16, 24, 40, 80, 130])
    k, stride = pick([2, 3, 4, 5, 7, 8, 9, 15, 32]), pick([1, 1, 2, 3, 4])
    pad, dilation = pick(["0", "1", "same", "[0,3]"]), pick([1, 2, 3, 4])
    size, pool = pick([2, 3, 4, 8, 9]), pick(["maxpool", "avgpool"])
    bodies = [
        (n, f"conv {k} n={m} pad={pad} | tanh | add {{ id, conv 3 n={m} pad=1 }}"),
        (n, f"conv {k} n={m} stride={stride} dilation={dilation} pad={pad} | batchnorm | silu"),
        (n, f"convtranspose {k} n={m} stride={stride} | groupnorm 1 | conv 1 n=2"),
        (4 * n, f"conv {k} n={4 * m} groups=4 pad={pad} | layernorm | {pool} global | dense 3"),
        (n, f"conv {k} n={n} groups={n} stride={stride} dilation={dilation} pad={pad}"),
        (n, f"conv {k} n={n} groups={n} pad={pad} | convtranspose 4 n={n} groups={n} stride=2"),
        (pick([1, 2]), f"conv {4 * k} n={m} stride={stride} pad={pad} | maxpool {size} | dense 7"),
        (n, f"conv {k} n={m} pad={pad} | maxpool {size} | relu | conv 2 n=3"),
        (pick([1, 3]), f"conv {k} n={pick([1, 2, 6])} pad={pad} | conv 3 n=2 | flatten"),
        (pick([1, n]), f"{pool} {size} stride={stride} pad=1 ceil=true | instancenorm"),
        (n, f"upsample 2 mode=bilinear | pad 3 mode=reflect | crop 2 | resize {pick([99, 700])}"),
        (n, f"concat {{ id, conv {k} n={m} pad=same }} | concat axis=0 {{ id, tanh }}"),
    ]
    channels, body = bodies[seed % len(bodies)]
    scaling = pick(["", " mean=1 std=2"])
    return f"input {pick([163, 427, 1000, 4099])}x{channels} dims=1{scaling} | {body}"


def volume(seed):
    pick = random.Random(seed).choice
    n, m = pick([16, 21, 32, 50]), pick([5, 16, 24, 40, 80])
    k, stride = pick(["3", "3", "5", "1x3x3", "2x3x3", "3x1x1"]), pick(["1", "2", "1x2x2", "2x1x1"])
    pad, dilation = pick(["0", "1", "same", "[2,0,1,0,2,1]"]), pick(["1", "2x1x1", "1x2x2"])
    size, pool = pick(["2", "3", "1x2x2", "2x3x2"]), pick(["maxpool", "avgpool"])
    bodies = [
        (n, f"conv {k} n={m} pad={pad} | tanh | add {{ id, conv 3 n={m} pad=1 }}"),
        (n, f"conv 3 n={m} dilation={dilation} pad={pad} | batchnorm | silu"),
        (n + 48, f"conv {k} n={m + 64} stride={stride} pad={pad}"),
        (n, f"convtranspose {pick([2, 3, 4])} n={m} stride={stride} | groupnorm 1 | conv 1 n=2"),
        (2 * n, f"conv {k} n={2 * m} groups=2 pad={pad} | layernorm | {pool} global | dense 3"),
        (n, f"conv {k} n={n} groups={n} stride={stride} pad={pad}"),
        (pick([1, 3]), f"conv {k} n={m} pad=same | maxpool {size} | dense 7"),
        (n, f"conv 3 n={m} pad=1 | maxpool {pick(['2', '1x2x2'])} | relu | conv 2 n=3"),
        (pick([1, n]), f"{pool} {size} stride={stride} pad=same | instancenorm | flatten"),
        (n, "upsample 2 mode=bilinear | pad 2 mode=reflect | crop 1 | resize 5x17x8"),
        (n, f"concat {{ id, conv {k} n={m} pad=same }} | concat axis={seed % 3} {{ id, tanh }}"),
    ]
    channels, body = bodies[seed % len(bodies)]
    size = f"{pick([5, 8, 13])}x{pick([7, 12, 14])}x{pick([6, 10, 17])}"
    return f"input {size}x{channels}{pick(['', ' mean=1 std=2'])} | {body}"
