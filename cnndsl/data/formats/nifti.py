"""NIfTI scans as volumes in one orientation, with the values that their scaling gives."""

import gzip
import logging
import math
from io import BufferedIOBase
from typing import Any

import numpy as np

from cnndsl import limits
from cnndsl.data.arrays import Array, Shape, refuse_nan, require_sample_size, shape_text
from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import SOFTWARE, Header, Note, suffix_of
from cnndsl.data.placement import restored
from cnndsl.data.resizing import fitted, fitted_mask
from cnndsl.data.unpacking import read_at_most, require_unpackable, unpacking
from cnndsl.errors import DataError, LimitError, import_extra
from cnndsl.files import PathLike, write_bytes

nibabel = import_extra("nibabel", "nifti", "reading NIfTI files")

# Depth, height and width run towards the patient's head, back and left: axial slices, each as a
# radiologist sees it.
_ORIENTATION = nibabel.orientations.axcodes2ornt("SPL")
_GEOMETRY = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)
_UNHEARD = logging.Logger("nibabel", logging.CRITICAL)  # What it cannot repair, it also raises.


def read_header(path: PathLike) -> Header:
    with unpacking(path) as stream:
        header = _header(stream, path)
        turn, stored = _turn(header), _stored_shape(header, path)
    size = tuple(stored[axis] for axis in np.argsort(turn[:, 0]))
    affine = header.get_best_affine() @ nibabel.orientations.inv_ornt_aff(turn, stored[:3])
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
        with unpacking(like) as stream:
            header = _header(stream, like)
        affine = header.get_best_affine()
    else:
        affine, header = np.diag([-1, -1, 1, 1]), None  # DICOM's order of axes, in 1 mm voxels
    back = nibabel.orientations.ornt_transform(_ORIENTATION, nibabel.io_orientation(affine))
    stored = nibabel.apply_orientation(sample, back)
    needs_nifti2 = max(stored.shape) >= 2**15 or isinstance(header, nibabel.Nifti2Header)
    kind = nibabel.Nifti2Image if needs_nifti2 else nibabel.Nifti1Image
    result = kind(stored[..., 0] if stored.shape[3] == 1 else stored, None if header else affine)
    if header:  # Only its geometry: the scan's scaling and display range do not suit a result.
        for name in _GEOMETRY:
            result.header[name] = header[name]
        result.header["pixdim"][:4] = header["pixdim"][:4]
        result.header["xyzt_units"] = header["xyzt_units"] % 8  # without the unit of time
    result.header["descrip"] = SOFTWARE
    content = result.to_bytes()
    write_bytes(path, gzip.compress(content, 1) if suffix_of(path) == ".nii.gz" else content)


def _header(stream: BufferedIOBase, path: PathLike) -> Any:
    """The header alone. nibabel's `load` also reads extensions of any size, and prints repairs."""
    start, kinds = stream.read(540), (nibabel.Nifti1Header, nibabel.Nifti2Header)
    kind = next((it for it in kinds if it.may_contain_header(start)), None)
    if kind is None:
        raise DataError(f"{path} is damaged or not a NIfTI file")
    header = kind(start[: kind.sizeof_hdr], check=False)
    with np.errstate(all="ignore"):
        header.check_fix(_UNHEARD)
        if not np.isfinite(header.get_best_affine().astype(np.float32)).all():
            raise ValueError("its affine is not finite")
    if header["magic"] == kind.pair_magic:
        raise DataError(f"{path} is the header of a .hdr and .img pair", "save it as one .nii file")
    if header.get_data_offset() > limits.NIFTI_HEADER_BYTES:
        limit = limits.NIFTI_HEADER_BYTES
        raise LimitError(f"{path} has more than the limit of {limit:,} bytes before its voxels")
    return header


def _turn(header: Any) -> Array:
    """The swaps and flips that come nearest to `_ORIENTATION`. An oblique scan is not resampled."""
    own = nibabel.io_orientation(header.get_best_affine())
    if np.isnan(own).any():
        raise ValueError("its affine gives an axis no direction")
    return nibabel.orientations.ornt_transform(own, _ORIENTATION)


def _stored_shape(header: Any, path: PathLike) -> Shape:
    """Three spatial axes in the file's order, and the channels."""
    shape = header.get_data_shape()
    size, further = (*shape, 1, 1)[:3], shape[3:]
    if sum(side > 1 for side in further) > 1:
        raise DataError(
            f"{path} is {shape_text(shape)}, and only one axis past the third can be channels",
            "save each time point as a file",
        )
    require_sample_size(shape, path)
    return (*size, math.prod(further))


def _values(path: PathLike, spatial_axes: int) -> Array:
    """Depth x height x width x channels. For a 2-D input, a lone slice loses its thin axis."""
    with unpacking(path) as stream, np.errstate(all="ignore"):  # The caller names an overflow.
        header = _header(stream, path)
        shape, dtype = _stored_shape(header, path), header.get_data_dtype()
        if dtype.kind not in "uif":
            raise DataError(
                f"{path} holds {header.get_value_label('datatype')} voxels, not real numbers",
                "save their parts along a fourth axis",
            )
        require_unpackable(size := math.prod(shape) * dtype.itemsize, str(path))
        # Some programs leave the offset at 0, which nibabel would take for the start of the file.
        stream.seek(max(header.get_data_offset(), header.single_vox_offset))
        # Only at the end of the stream does gzip compare its checksum.
        if len(content := read_at_most(stream, size + 1)) < size:
            raise EOFError(f"it is too small for {shape_text(shape)} voxels")
        values = np.ndarray(shape, dtype, content, order="F")
        slope, intercept = header.get_slope_inter()
        if slope is not None and (slope, intercept) != (1, 0):
            values = np.multiply(values, slope, dtype=np.float32)
            values += intercept
        values = nibabel.apply_orientation(values.astype(np.float32, copy=False), _turn(header))
    if spatial_axes == 2 and 1 in values.shape[:3]:
        return values.squeeze(values.shape.index(1))
    return values
