import logging
import sys
import wave

import numpy as np
import pytest
from data_files import flat, label_names, read, save_image

import cnndsl
from cnndsl.data import formats
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import write_sample
from cnndsl.data.loading import load_dataset
from cnndsl.errors import DataError, LimitError, PluginError

soundfile = pytest.importorskip("soundfile")
pytest.importorskip("soxr")


def tone(hertz, rate=8000, seconds=0.5):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)[:, None]


def save(path, values, rate=8000, subtype=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, values, rate, subtype)
    return path


def test_a_file_from_the_standard_library(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(np.array([0, -32768, 16384, 8192], "<i2").tobytes())
    assert read(tmp_path / "a.wav").tolist() == [[0, -1], [0.5, 0.25]]
    assert read(tmp_path / "a.wav", (2, 1)).tolist() == [[-0.5], [0.375]]
    assert read(tmp_path / "a.wav", (2,)).tolist() == [-0.5, 0.375]
    with pytest.raises(DataError, match="has 2 channels, but the network takes 3"):
        read(tmp_path / "a.wav", (2, 3))
    with pytest.raises(DataError, match="dims=1"):
        read(tmp_path / "a.wav", (2, 2, 1))


@pytest.mark.parametrize(
    ("name", "subtype", "error"),
    [
        ("a.wav", "PCM_U8", 2**-7),
        ("a.WAV", "PCM_16", 2**-15),
        ("a.wav", "PCM_24", 2**-23),
        ("a.wav", "FLOAT", 2**-24),
        ("a.flac", "PCM_16", 2**-15),
        ("a.ogg", "VORBIS", 0.1),
    ],
)
def test_every_encoding_is_on_one_scale(tmp_path, name, subtype, error):
    path = save(tmp_path / name, tone(440), subtype=subtype)
    np.testing.assert_allclose(read(path), tone(440), atol=error)
    np.testing.assert_allclose(read(path, (4000, 2)), tone(440).repeat(2, 1), atol=error)


@pytest.mark.parametrize("own", [4000, 22050, 44100])
def test_resampling_keeps_the_pitch_and_lets_nothing_alias(tmp_path, own):
    too_high = tone(7000, own, 2) / 2 if own > 14000 else 0
    path = save(tmp_path / "a.wav", tone(440, own, 2) + too_high, own, "FLOAT")
    signal = read(path, (4000, 1), sample_rate=8000)
    np.testing.assert_allclose(signal[300:], tone(440)[300:], atol=1e-4)


def test_what_is_cut_or_padded_is_said_once(tmp_path, caplog):
    caplog.set_level(logging.INFO, "cnndsl")
    for name, seconds in {"a/1": 0.75, "a/2": 0.75, "b/3": 0.25, "b/4": 0.5}.items():
        save(tmp_path / f"{name}.wav", tone(440, seconds=seconds), subtype="FLOAT")
    dataset = load_dataset(tmp_path, (4000, 1))
    padded, cut = caplog.messages
    assert "1.wav and 1 more were cut to the input's 4,000 samples (0.5 s)" in cut
    assert "3.wav was padded with silence" in padded
    expected = [tone(440), tone(440), np.r_[tone(440)[:2000], np.zeros((2000, 1))], tone(440)]
    np.testing.assert_allclose(dataset.batch(range(4))[0], expected, atol=1e-7)
    assert (label_names(dataset), dataset.fitting.sample_rate) == (list("aabb"), 8000)
    assert load_dataset(tmp_path).batch([0])[0].shape == (1, 6000, 1)


def test_a_folder_of_several_rates_needs_one_to_be_chosen(tmp_path):
    save(tmp_path / "a" / "1.wav", tone(440))
    save(tmp_path / "b" / "2.wav", tone(440, 16000), 16000)
    with pytest.raises(DataError, match="--sample-rate 8000"):
        load_dataset(tmp_path)
    first, second = load_dataset(tmp_path, None, Fitting(sample_rate=4000)).batch([0, 1])[0]
    assert first.shape == (2000, 1)
    np.testing.assert_allclose(first[200:-200], second[200:-200], atol=1e-3)


def test_the_rate_travels_with_the_weights(tmp_path, caplog):
    text = "input 2000x1 dims=1 | conv 1 n=1 as y"
    model = cnndsl.parse(text, backend="numpy")
    path = save(tmp_path / "a.wav", tone(440, 16000), 16000, "FLOAT")
    model.predict(path)
    assert "read at 16,000 Hz" in caplog.text
    metadata = model.metadata.with_input(fitting=Fitting(sample_rate=8000))
    model.with_weights(model.weights.changed(metadata=metadata)).save(tmp_path / "w.safetensors")
    (result,) = cnndsl.parse(text, tmp_path / "w.safetensors", backend="numpy").predict(path)
    expected = model(tone(440)[None, :2000])[0]
    np.testing.assert_allclose(result.outputs["y"][300:], expected[300:], atol=1e-3)


def test_a_mixed_folder_gives_the_kind_that_suits_the_network(tmp_path):
    save(tmp_path / "a" / "1.wav", tone(440))
    save_image(tmp_path / "a" / "1.png", flat(9))
    for shape, other in (((4000, 1), "1.png"), ((4, 6, 1), "1.wav")):
        data = load_dataset(tmp_path, shape)
        assert len(data) == 1
        assert f"{other} is of another kind, and left out" in data.notes[0]


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg"])
@pytest.mark.parametrize("kept", [0, 20, -500])
def test_a_cut_file_is_named(tmp_path, name, kept):
    path = save(tmp_path / name, np.random.default_rng(0).uniform(-0.5, 0.5, 4000))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DataError, match=f"{name} (is .*damaged|holds no sound)"):
        read(path, (4000, 1))


def test_a_file_that_came_through_a_pipe_is_whole(tmp_path):
    content = bytearray(save(tmp_path / "a.wav", tone(440)).read_bytes())
    content[4:8] = content[40:44] = b"\x00\xf0\xff\x7f"
    (tmp_path / "a.wav").write_bytes(content)
    assert read(tmp_path / "a.wav").shape == (4000, 1)


def test_other_faults_are_named(tmp_path):
    with pytest.raises(DataError, match="NaN"):
        read(save(tmp_path / "a.wav", [0, np.nan], subtype="FLOAT"))
    with pytest.raises(LimitError, match="factor of 1,000"):
        read(save(tmp_path / "a.wav", tone(440), 2), sample_rate=8000)


def test_a_missing_library_is_named_once(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "soundfile", None)
    monkeypatch.delitem(sys.modules, "cnndsl.data.formats.sounds", raising=False)
    monkeypatch.delitem(vars(formats.format_of("a.wav")), "reader", raising=False)
    save(tmp_path / "a" / "1.wav", tone(440))
    with pytest.raises(PluginError, match=r"\[audio\]"):
        load_dataset(tmp_path, (9, 1))


def test_a_result_is_written_unclipped_at_the_rate_that_was_heard(tmp_path):
    source, path = save(tmp_path / "a.wav", tone(440)), tmp_path / "out.wav"
    for fitting, rate in ((None, 8000), (Fitting(sample_rate=4000), 4000)):
        write_sample(path, np.float32([[0.25], [3]]), source, fitting)
        values, written_rate = soundfile.read(path)
        assert (values.tolist(), written_rate) == ([0.25, 3], rate)
    with pytest.raises(DataError, match="needs a sample rate"):
        write_sample(path, tone(440))
    with pytest.raises(DataError, match="cannot hold a 2-D result"):
        write_sample(path, np.zeros((2, 2, 1)))


@pytest.mark.parametrize("container", ["WAVEX", "RF64", "W64"])
def test_other_kinds_of_wav_are_read_whole_or_not_at_all(tmp_path, container):
    soundfile.write(path := tmp_path / "a.wav", tone(440), 8000, format=container)
    np.testing.assert_allclose(read(path), tone(440), atol=2**-15)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(DataError, match="its header promises"):
        read(path)


def test_long_tags_do_not_hide_that_a_wav_is_cut(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", 8000, 1) as file:
        file.title = file.comment = "x" * 1500
        file.write(tone(440))
    np.testing.assert_allclose(read(path), tone(440), atol=2**-15)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(DataError, match="its header promises"):
        read(path)


def test_ogg_files_that_were_joined_are_not_read_in_part(tmp_path):
    first, second = (save(tmp_path / f"{it}.ogg", tone(it)).read_bytes() for it in (440, 880))
    (tmp_path / "a.ogg").write_bytes(first + second)
    with pytest.raises(DataError, match="followed by another"):
        read(tmp_path / "a.ogg")


def test_a_header_that_gives_no_length_or_too_high_a_rate(tmp_path):
    content = bytearray(save(tmp_path / "a.flac", tone(440)).read_bytes())
    content[22:26] = bytes(4)
    (tmp_path / "a.flac").write_bytes(content)
    with pytest.raises(DataError, match="does not state its length"):
        read(tmp_path / "a.flac")
    with pytest.raises(LimitError, match="1,000,000 Hz"):
        read(save(tmp_path / "a.wav", tone(440), 2_000_000))


def test_an_mp3_that_is_named_as_a_wav(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(440), 8000, format="MP3")
    with pytest.raises(DataError, match="an MP3 sound"):
        read(tmp_path / "a.wav")
