"""NIfTI scans as volumes in one orientation, with the values that their scaling gives."""

import gzip
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cnndsl.data.arrays import Array, Shape, refuse_nan, require_sample_size, shape_text
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import SOFTWARE, Header, Note, suffix_of
from cnndsl.data.placement import restored
from cnndsl.data.resizing import fitted, fitted_mask
from cnndsl.data.unpacking import BEST_RATIO, CHUNK_BYTES, decoding, unpacking
from cnndsl.errors import DataError, import_extra
from cnndsl.files import PathLike, as_path, write_bytes

nibabel = import_extra("nibabel", "nifti", "reading NIfTI files")

# Depth, height and width run towards the patient's head, back and left: axial slices, each as a
# radiologist sees it.
_ORIENTATION = nibabel.orientations.axcodes2ornt("SPL")
_NIFTI2_HEADER_BYTES = 540


def read_header(path: PathLike) -> Header:
    with _opened(path) as scan:
        turn, stored = _turn(scan), _stored_shape(scan, path)
        size = tuple(stored[axis] for axis in np.argsort(turn[:, 0]))
        affine = scan.affine @ nibabel.orientations.inv_ornt_aff(turn, stored[:3])
        corners = nibabel.affines.apply_affine(affine, np.array([(0, 0, 0), size]) - 0.5)
        return Header((*size, stored[3]), corners=corners)


def read(path: PathLike, shape: Shape, fitting: Fitting, note: Note) -> Array:
    values = _values(path, len(shape) - 1)
    if values.ndim != len(shape) or values.shape[-1] != shape[-1]:
        raise DataError(
            f"{path} is a volume of {shape_text(values.shape)}, "
            f"but the network takes {shape_text(shape)}",
            "a scan's fourth axis gives the channels, and only the other three are resized: "
            f"write `input {shape_text(values.shape)}`, or another size with those channels",
        )
    refuse_nan(values, path)
    return fitted(values, shape[:-1], fitting)


def read_mask(path: PathLike, size: Shape, fitting: Fitting) -> Array:
    return fitted_mask(_values(path, len(size)), size, fitting, path)


def write(path: PathLike, sample: Array, like: PathLike | None, fitting: Fitting) -> None:
    if like:
        sample = restored(sample, read_header(like).shape[:3], fitting, path)
        with _opened(like) as scan:
            affine, header = scan.affine, scan.header
    else:
        affine, header = np.diag([-1, -1, 1, 1]), None  # DICOM's order of axes, in 1 mm voxels
    back = nibabel.orientations.ornt_transform(_ORIENTATION, nibabel.io_orientation(affine))
    stored = nibabel.apply_orientation(sample, back)
    result = nibabel.Nifti1Image(stored[..., 0] if stored.shape[3] == 1 else stored, affine)
    if header:  # Only its geometry: the scan's scaling and display range do not suit a result.
        result.set_qform(*header.get_qform(coded=True))
        result.set_sform(*header.get_sform(coded=True))
        result.header.set_xyzt_units(header.get_xyzt_units()[0])
    result.header["descrip"] = SOFTWARE
    content = result.to_bytes()
    write_bytes(path, gzip.compress(content, 1) if suffix_of(path) == ".nii.gz" else content)


@contextmanager
def _opened(path: PathLike, to_end: bool = False) -> Iterator[Any]:
    with unpacking(path) as stream, decoding(path):
        start = stream.read(_NIFTI2_HEADER_BYTES)
        kinds = (nibabel.Nifti1Image, nibabel.Nifti2Image)
        kind = next((it for it in kinds if it.header_class.may_contain_header(start)), None)
        if kind is None:
            raise DataError(f"{path} is damaged or not a NIfTI file")
        stream.seek(0)
        yield kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
        if to_end:  # Only there does gzip compare its checksum.
            stream.read(CHUNK_BYTES)


def _turn(scan: Any) -> Array:
    """The swaps and flips that come nearest to `_ORIENTATION`. An oblique scan is not resampled."""
    own = nibabel.io_orientation(scan.affine)
    if np.isnan(own).any():
        raise ValueError("its affine gives an axis no direction")
    return nibabel.orientations.ornt_transform(own, _ORIENTATION)


def _stored_shape(scan: Any, path: PathLike) -> Shape:
    """Three spatial axes in the file's order, and the channels."""
    size, further = (*scan.shape, 1, 1)[:3], scan.shape[3:]
    if sum(side > 1 for side in further) > 1:
        raise DataError(
            f"{path} is {shape_text(scan.shape)}, and only one axis past the third can be channels",
            "save each time point as a file",
        )
    require_sample_size(scan.shape, path)
    return (*size, math.prod(further))


def _values(path: PathLike, spatial_axes: int) -> Array:
    """Depth x height x width x channels. For a 2-D input, a lone slice loses its thin axis."""
    with _opened(path, to_end=True) as scan:
        shape, dtype = _stored_shape(scan, path), scan.get_data_dtype()
        if dtype.kind not in "uif":
            raise DataError(
                f"{path} holds {scan.header.get_value_label('datatype')} voxels, not real numbers",
                "save their parts along a fourth axis",
            )
        if math.prod(shape) * dtype.itemsize > as_path(path).stat().st_size * BEST_RATIO:
            raise EOFError(f"it is too small for {shape_text(shape)} voxels")
        with np.errstate(all="ignore"):  # Values that overflow are named by the caller.
            values = scan.get_fdata(dtype=np.float32).reshape(shape)
        values = nibabel.apply_orientation(values, _turn(scan))
    if spatial_axes == 2 and 1 in values.shape[:3]:
        return values.squeeze(values.shape.index(1))
    return values
