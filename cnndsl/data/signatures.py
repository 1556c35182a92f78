"""What a file is by its first bytes or its suffix, where no reader goes by its name."""

import os
import re
from pathlib import Path

from cnndsl.data.unpacking import InMemory
from cnndsl.errors import DataError
from cnndsl.files import PathLike, reading

_PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|RIFF....WEBP|....ftypavif|\0\0\0\x0cjP  ",
    re.DOTALL,
)
_TO_PICTURE = "convert it to JPEG or PNG"
_TO_FRAMES = "convert it to a file for each frame, as `ffmpeg -i FILE frames/%05d.png` does"
# What it is, how it starts, its suffixes, and what to do. The first that fits applies.
_UNREAD = (
    ("a HEIC image", rb"....ftyp(hei[cmsx]|hev[cx]|mif1)", ".heic .heif", _TO_PICTURE),
    ("a JPEG XL image", rb"\0\0\0\x0cJXL ", ".jxl", _TO_PICTURE),
    ("a camera's raw image", None, ".cr2 .cr3 .nef .arw .dng .orf .raf .rw2", _TO_PICTURE),
    ("a Photoshop document", rb"8BPS\0", ".psd", _TO_PICTURE),
    ("an OpenEXR image", rb"v/1\x01", ".exr", "convert it to a .npy file"),
    ("an SVG drawing", None, ".svg", _TO_PICTURE),
    ("a PDF document", rb"%PDF-", ".pdf", _TO_PICTURE),
    ("a DICOM file", rb".{128}DICM", ".dcm .dicom", "convert it to NIfTI or a 16-bit PNG"),
    ("an MP3 or AAC sound", rb"ID3[\2-\4]|....ftypM4A", ".mp3 .m4a .aac", "convert it to WAV"),
    ("a sound in another format", None, ".aif .aiff .au .caf .oga .opus .wma", "convert it to WAV"),
    ("a scan in another format", None, ".nrrd .mha .mhd .mgz", "convert it to NIfTI"),
    ("an MP4 or QuickTime video", rb"....ftyp(?!avi[fs])", ".mp4 .m4v .mov", _TO_FRAMES),
    ("a video", rb"RIFF....AVI |\x1aE\xdf\xa3", ".avi .mkv .webm .wmv .mpg .mpeg", _TO_FRAMES),
    ("an archive", None, ".zip .tar .tgz .tar.gz .7z .rar", "unpack it, and give the folder"),
)


def _start(path: PathLike) -> bytes:
    if isinstance(path, InMemory):
        return path.content[:132]
    if not Path(path).is_file():  # A pipe can be read only once.
        return b""
    with reading(path) as place, place.open("rb") as file:
        return file.read(132)


def is_picture(path: PathLike) -> bool:
    """Whether a download with no suffix, or an odd one, is an image that can be read."""
    return bool(_PICTURE.match(_start(path)))


def refuse_unread_format(path: PathLike) -> None:
    start, name = _start(path), os.fspath(path).lower()
    for kind, signature, suffixes, advice in _UNREAD:
        is_signed = signature and re.match(signature, start, re.DOTALL)
        if is_signed or name.endswith(tuple(suffixes.split())):
            raise DataError(f"{path} is {kind}, which cnndsl does not read", advice)
