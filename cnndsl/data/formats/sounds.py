"""WAV, FLAC and Ogg files as signals from -1 to 1, at one sample rate and one length."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from logging import INFO, WARNING
from typing import Any

import numpy as np

from cnndsl import limits
from cnndsl.data.arrays import Array, Shape, refuse_nan, require_sample_size, shape_text
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import SOFTWARE, Header, Note
from cnndsl.data.signatures import refuse_unread_format
from cnndsl.data.unpacking import decoding, raw_file
from cnndsl.errors import DataError, LimitError, import_extra
from cnndsl.files import PathLike, writing

soundfile = import_extra("soundfile", "audio", "reading sound")
soxr = import_extra("soxr", "audio", "reading sound")

_FILTER_REACH = 512  # samples at the lower rate, more than the resampler looks ahead
_UNKNOWN_LENGTH = 0x7FFF0000  # A program that writes to a pipe claims at least this many bytes.
_SAVE = "save it again, as `ffmpeg -i FILE new.wav` does"


def read_header(path: PathLike) -> Header:
    with _opened(path) as sound:
        return Header((sound.frames, sound.channels), sound.samplerate)


def read(path: PathLike, shape: Shape, fitting: Fitting, note: Note) -> Array:
    if len(shape) > 2:
        raise DataError(
            f"{path} is a sound, but the network takes {shape_text(shape)}, which is no signal",
            "give its length and channels, as in `input 16000x1 dims=1`",
        )
    length, channels = (*shape, 1)[:2]
    with _opened(path) as sound:
        frames, own_rate = sound.frames, sound.samplerate
        rate = fitting.sample_rate or own_rate
        values = _start(sound, length, rate, path)
    values = _with_channels(values, channels, path, note)
    if rate != own_rate:
        values = soxr.resample(values, own_rate, rate)
        note(INFO, f"resampled from {own_rate:,} Hz to {rate:,} Hz")
    elif not fitting.sample_rate:
        note(WARNING, f"read at {rate:,} Hz, as recorded, since the weights name no sample rate")
    span = f"the input's {length:,} samples ({length / rate:.3g} s)"
    if (whole := round(frames * rate / own_rate)) > length:
        note(WARNING, f"cut to {span}, and the rest is not heard; --input-shape sets the length")
    elif whole < length:
        note(INFO, f"padded with silence to {span}")
    signal = np.zeros((length, channels), np.float32)
    signal[: len(values)] = values[:length]
    return signal.reshape(shape)


def write(path: PathLike, sample: Array, like: PathLike | None, fitting: Fitting) -> None:
    rate = fitting.sample_rate or (like and read_header(like).sample_rate)
    if not rate:
        raise DataError(
            f"{path} needs a sample rate, and neither the weights nor the data have one",
            "write it to a .npy file",
        )
    with writing(path) as draft, draft.open("wb") as file:
        try:  # As floats, nothing beyond 1 is clipped.
            channels = sample.size // len(sample)
            with soundfile.SoundFile(file, "w", rate, channels, "FLOAT", format="WAV") as sound:
                sound.software = SOFTWARE
                sound.write(sample)
        except soundfile.LibsndfileError as error:
            raise DataError(f"cannot write {path}: {error.error_string}") from error


@contextmanager
def _opened(path: PathLike) -> Iterator[Any]:
    with decoding(path), raw_file(path) as file:
        try:
            with soundfile.SoundFile(file.fileno(), closefd=False) as sound:
                _require_usable(sound, path)
                yield sound
                _require_whole(sound.extra_info)  # A gap shows only once it is reached.
        except soundfile.LibsndfileError as error:
            refuse_unread_format(path)
            raise DataError(
                f"{path} is damaged or not a sound that can be read: {error.error_string}", _SAVE
            ) from error


def _require_usable(sound: Any, path: PathLike) -> None:
    _require_whole(sound.extra_info)
    if not sound.frames:
        raise DataError(f"{path} holds no sound")
    if sound.frames == 2**63 - 1:
        raise DataError(f"{path} does not state its length, as when written to a pipe", _SAVE)
    if sound.subtype.startswith("MPEG"):  # Its length is only an estimate.
        raise DataError(f"{path} holds an MP3 sound, which cnndsl does not read", _SAVE)
    if (rate := sound.samplerate) > limits.SAMPLE_RATE:
        raise LimitError(f"{path} is at {rate:,} Hz, past the limit of {limits.SAMPLE_RATE:,} Hz")


def _require_whole(log: str) -> None:
    """libsndfile reads what is left of a damaged file, and says so only in its log."""
    # Long tags can fill the log before the data's size is in it. Then the file's size must do.
    sizes = "data" if "\ndata : " in log else "RIFF"
    cut = re.search(rf"(?m)^(?:{sizes}|riff|  Riff size) : (\d+) \(should be (\d+)\)", log)
    if cut and int(cut[2]) < int(cut[1]) and not _UNKNOWN_LENGTH <= int(cut[1]) < 2**32:
        raise EOFError(f"its header promises {int(cut[1]):,} bytes of sound")
    if re.search(r"(?m)^Ogg ?: (Junk after|Skipped|Warning, libogg reports a hole)", log):
        raise EOFError("its Ogg stream has a gap, breaks off, or is followed by another")


def _start(sound: Any, length: int, rate: int, path: PathLike) -> Array:
    """As much as gives `length` samples at `rate`, so that a long recording costs no more."""
    step = sound.samplerate / rate
    if max(step, 1 / step) > limits.RESAMPLING:
        raise LimitError(
            f"{path} is at {sound.samplerate:,} Hz, and the limit for resampling it to {rate:,} Hz "
            f"is a factor of {limits.RESAMPLING:,}"
        )
    frames = min(sound.frames, math.ceil(length * step + _FILTER_REACH * max(step, 1)))
    require_sample_size((frames, sound.channels), path)
    values = sound.read(frames, "float32", always_2d=True)
    if len(values) < frames:
        raise EOFError(f"it ends after {len(values):,} samples")
    refuse_nan(values, path)
    return values


def _with_channels(values: Array, channels: int, path: PathLike, note: Note) -> Array:
    held = values.shape[1]
    if held > 1 == channels:
        note(INFO, f"mixed from {held} channels to their mean")
        return values.mean(1, keepdims=True)
    if held != channels and (held, channels) != (1, 2):  # Mono plays on both sides of stereo.
        raise DataError(f"{path} has {held} channels, but the network takes {channels}")
    return values
