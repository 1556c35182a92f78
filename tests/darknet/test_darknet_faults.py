"""Files as people save them, and those that must be refused."""

import struct

import numpy as np
import pytest
from darknet_helpers import config, conv, read, saved

import cnndsl
from cnndsl import limits

HEAD = "yolo mask=0 anchors=10,14,23,27 classes=2 num=2"
DETECTOR = config(conv(4, 3, "pad=1 batch_normalize=1"), conv(7, 1, "", "linear"), HEAD)


def text_of(folder, content, *shape):
    (folder / "net.cfg").write_bytes(content.encode() if isinstance(content, str) else content)
    return read(folder / "net.cfg", *shape)[0]


@pytest.mark.parametrize(
    "content",
    [
        DETECTOR.replace("\n", "\r\n"),
        DETECTOR.replace("\n", "\r"),
        DETECTOR.replace("=", " =\t").replace(",", ",  ").replace("\n", " \n  "),
        DETECTOR.replace("\n", " # filters=9\n; [crop]\n"),
        "\ufeff" + DETECTOR.rstrip(),
        ("# 卷积层\n" + DETECTOR).encode("gbk"),
        DETECTOR.replace("size=3", "size=3\nsize=3\nxnor=0\nstopbackward=1"),
        DETECTOR.replace("[net]", "[net]\nmosaic=1\nsteps=400000,450000\nbatch=1\nbatch=64"),
        DETECTOR.replace("23,27", "23,27,"),
        DETECTOR.replace("10,14", "1.0e+01,1.4e+01"),
        DETECTOR.replace("num=2", "num=9\nsim_thresh=.8"),
        DETECTOR.replace("23,27", "23,27,37,58"),
        DETECTOR.replace("batch_normalize", "cbn"),
    ],
)
def test_files_as_people_save_them(content, tmp_path):
    assert text_of(tmp_path, content) == text_of(tmp_path, DETECTOR)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        (["lstm output=4"], r"line 6: `\[lstm\]` is not supported"),
        (["convolutinal"], r"did you mean `\[convolutional\]`"),
        ([conv(more="antialiasing=1")], r"line 10: `antialiasing=1` in `\[convolutional\]` chan"),
        ([conv(more="share_index=0")], r"line 10: `share_index=0` .* is not supported"),
        ([conv(more="strde=2")], "did you mean `stride`"),
        ([conv(activation="ramp")], "line 9: `activation=ramp`"),
        ([conv(more="size=5")], "`size=3` .* another value on line 10"),
        ([conv(filters="3x")], "line 7: `filters=3x` .* whole numbers"),
        ([conv(filters=0)], "from 1 to 65,536"),
        ([conv(more="groups=2")], "must divide its 3 channels and 4 filters"),
        ([conv(size=13)], r"line 6: `\[convolutional\]` does not fit"),
        ([conv(), "route layers=-2"], "reads layer -2, but only 1 come before"),
        ([conv(), "route"], "needs `layers=`"),
        ([conv(), conv(), "route layers=0,1"], r"`\[route\]` does not fit"),
        ([conv(), "route layers=0 groups=3"], "does not divide 4 channels"),
        ([conv(), conv(), "shortcut from=0"], "adds 10x6x4 to 8x4x4"),
        ([conv(), "shortcut from=0 weights_type=per_channel"], "`weights_type=per_channel`"),
        ([conv(), "softmax tree=9k.tree"], "`tree=9k.tree`"),
        ([conv(9), HEAD], r"1 anchors x \(5 \+ 2 classes\) = 7 channels, and gets 9"),
        ([conv(7), HEAD.replace("mask=0", "mask=2")], "among the anchors 0 to 1"),
        ([conv(7), HEAD.replace(",27", "")], "a width and a height for each of `num=2`"),
        ([conv(7), HEAD, conv()], "reads the output of a detection head"),
        ([conv(7), "region anchors=1,2,3,4 classes=2"], "a width and a height for each of `num=1`"),
        ([conv(), "route layers=" + "0," * 1001], "limit of 1,000 numbers"),
        (["upsample stride=5000"], "60000x40000x3 is past the limit of 2,147,483,647 values"),
        ([conv(2000), "softmax", "convolutional"], r"`\[convolutional\]` does not fit: 1x1x"),
        ([], "is not a Darknet network"),
    ],
)
def test_refused_by_name_and_line(sections, message, tmp_path):
    with pytest.raises(cnndsl.Error, match=message):
        text_of(tmp_path, config(*sections))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (DETECTOR.encode("utf-16"), "save it as UTF-8"),
        ("<!DOCTYPE html>", r"line 1: `<!DOCTYPE html>` is not `\[net\]`"),
        (DETECTOR.replace("size=3", "size 3\x1b"), r"line 8: `size 3\\x1b` is not"),
        ("#" * (limits.SOURCE_BYTES + 1), "limit of 2,000,000 bytes"),
        (config(*["dropout"] * limits.LAYERS), "limit of 20,000 sections"),
    ],
    ids=range(5),
)
def test_other_files(content, message, tmp_path):
    with pytest.raises(cnndsl.Error, match=message):
        text_of(tmp_path, content)


def test_unread_sections_are_named(tmp_path):
    text = text_of(tmp_path, config(conv(), conv(), "route layers=0"))
    assert "left out: see line 11." in text


@pytest.mark.parametrize("shape", [(20, 16), (20, 16, 3)])
def test_another_input_shape(shape, tmp_path):
    assert "input 20x16x3 std=255" in text_of(tmp_path, DETECTOR, shape)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda stored: stored[:-8],
            r"648 bytes, but .* needs 656: a header of 20 \+ 4 x 159 values\s+it is 8 bytes short, "
            r"from `\[convolutional\]` on line 13",
        ),
        (lambda stored: stored + b"abc", "3 bytes are left over"),
        (lambda stored: stored[:20], "636 bytes short"),
        (lambda stored: b"", "0 bytes, too few"),
        (lambda stored: b"<html>" + stored, "does not start with a version"),
        (lambda stored: stored[:-4] + struct.pack("<f", np.nan), "line 13.* not finite"),
        (lambda stored: stored[:68] + struct.pack("<f", -1) + stored[72:], "running_var .* negat"),
    ],
)
def test_damaged_weights(damage, message, tmp_path):
    path, weights = saved(tmp_path, DETECTOR)
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(cnndsl.Error, match=message):
        read(path, weights=weights)


def test_the_command_keeps_the_head_and_the_names(cli, tmp_path):
    path, weights = saved(tmp_path, DETECTOR)
    (tmp_path / "pets.names").write_bytes(b"cat\r\ndog\r\n")
    flags = "--weights", weights, "--classes", tmp_path / "pets.names"
    cli("import", path, *flags, "-o", tmp_path / "net.cnn")
    (output,) = cnndsl.load(tmp_path / "net.cnn", backend="numpy").metadata.outputs
    assert output.classes == ("cat", "dog")
    assert output.task == "darknet"
    assert "yolo [[10, 14]]" in (tmp_path / "net.cnn").read_text()


@pytest.mark.parametrize(
    ("text", "mode"),
    [
        (DETECTOR, "stretch"),
        (DETECTOR.replace("[net]", "[net]\nletter_box=1"), "letterbox"),
        (config(conv(), "avgpool", "softmax"), "crop"),
    ],
)
def test_images_are_prepared_as_darknet_does(text, mode, tmp_path):
    path, weights = saved(tmp_path, text)
    model = cnndsl.parse(*read(path, weights=weights), "numpy")
    assert model.metadata.fitting.mode == mode
    with pytest.raises(cnndsl.Error, match="0 to 255"):
        model(np.random.default_rng(0).random((1, 12, 8, 3)))  # as Darknet's own arrays are


def test_weights_alone_are_refused_with_the_command_to_type(cli, tmp_path):
    done = cli("import", saved(tmp_path, DETECTOR)[1], "-o", tmp_path / "net.cnn")
    assert "cnndsl import net.cfg --weights net.weights" in done.output


def test_the_command_writes_only_what_it_has(cli, tmp_path):
    path, weights = saved(tmp_path, DETECTOR)
    (tmp_path / "pets.names").write_text("cat\ndog\nrat\n")
    output = "-o", tmp_path / "out" / "net.cnn"
    refused = cli("import", path, "--classes", tmp_path / "pets.names", *output)
    assert "gives 3 names" in refused.output
    assert cli("import", path, "--weights", path, *output).exit_code == 1
    assert "--weights" in cli("import", "net.onnx", "--weights", weights, *output).output
    assert not (tmp_path / "out").exists()
    assert "with no weights" in cli("import", path, *output).output
    assert [each.name for each in (tmp_path / "out").iterdir()] == ["net.cnn"]
    cli("import", path, "--weights", weights, *output, "--overwrite")
    assert "left as it was" in cli("import", path, *output, "--overwrite").output
