import gzip
import itertools

import numpy as np
import pytest
from data_files import everything, noise, read

from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import read_mask, write_sample
from cnndsl.data.loading import load_dataset
from cnndsl.errors import DataError, LimitError

nibabel = pytest.importorskip("nibabel")
VOLUME = noise(4, 6, 8)
DICOM = np.diag([-1.0, -1, 2, 1])  # x towards the left, y the back, z the head


def save(path, volume, affine=DICOM, kind=nibabel.Nifti1Image):
    """`volume` is depth x height x width, with any further axes after those."""
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(kind(volume.swapaxes(0, 2), affine), path)
    return path


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("flips", [(1, 1, 1), (-1, 1, 1), (1, -1, -1)])
def test_every_stored_orientation_reads_alike_and_is_written_back(tmp_path, order, flips):
    scan = nibabel.load(save(tmp_path / "a.nii", VOLUME)).as_reoriented(np.c_[order, flips])
    nibabel.save(scan, path := tmp_path / "turned.nii.gz")
    assert np.array_equal(read(path)[..., 0], VOLUME)
    write_sample(tmp_path / "mask.nii.gz", VOLUME.astype(int), path, is_mask=True)
    written = nibabel.load(tmp_path / "mask.nii.gz")
    assert np.array_equal(written.dataobj, scan.dataobj)
    assert np.array_equal(written.affine, scan.affine)
    assert written.get_data_dtype() == np.uint8


def test_scaling_gives_hounsfield_units(tmp_path):
    scan = nibabel.Nifti1Image(np.array([[[0, 2048]]], ">i2"), DICOM)
    scan.header.set_slope_inter(0.5, -1024)
    nibabel.save(scan, tmp_path / "ct.nii")
    assert read(tmp_path / "ct.nii").ravel().tolist() == [-1024, 0]


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("further", [(2,), (1, 2)])
def test_a_fourth_axis_gives_the_channels(tmp_path, kind, further):
    volume = noise(4, 6, 8, *further)
    path = save(tmp_path / "a.nii", volume, kind=kind)
    assert np.array_equal(read(path), volume.reshape(4, 6, 8, 2))
    for shape in ((4, 6, 8, 1), (6, 8, 2), (9, 2)):
        with pytest.raises(DataError, match="write `input 4x6x8x2`"):
            read(path, shape)


def test_a_lone_slice_serves_an_image_network(tmp_path):
    assert np.array_equal(read(save(tmp_path / "a.nii", VOLUME[:1]), (6, 8, 1))[..., 0], VOLUME[0])


def test_resizing_is_pytorchs(tmp_path):
    torch = pytest.importorskip("torch")
    path, size = save(tmp_path / "a.nii", VOLUME), (7, 9, 13)
    volume = torch.tensor(VOLUME[None, None]).float()
    smooth = torch.nn.functional.interpolate(volume, size, mode="trilinear")
    np.testing.assert_allclose(read(path, (*size, 1))[..., 0], smooth[0, 0], atol=1e-3)
    for size in ((7, 9, 13), (3, 5, 3)):
        nearest = torch.nn.functional.interpolate(volume, size, mode="nearest-exact")
        assert np.array_equal(read_mask(path, size, Fitting()), nearest[0, 0])


def test_a_cropped_result_returns_to_its_place(tmp_path):
    path = save(tmp_path / "a.nii", VOLUME)
    centre = read(path, (4, 4, 4, 1), mode="crop")
    assert np.array_equal(centre[..., 0], VOLUME[:, 1:5, 2:6])
    write_sample(tmp_path / "out.nii", centre, path, Fitting("crop"))
    assert np.array_equal(read(tmp_path / "out.nii"), np.pad(centre, [(0,), (1,), (2,), (0,)]))
    write_sample(tmp_path / "out.nii", centre)
    assert np.array_equal(read(tmp_path / "out.nii"), centre)


def test_volumes_with_masks(tmp_path):
    mask = VOLUME % 3 * 2
    large = mask.repeat(2, 0).repeat(2, 2)
    for name, labels in (("a.1", mask), ("a.2", large)):
        save(tmp_path / "imagesTr" / f"{name}.nii.gz", labels)
        save(tmp_path / "labelsTr" / f"{name}.nii", labels.astype(np.float32))
    dataset = load_dataset(tmp_path, (4, 6, 8, 1))
    x, y = everything(dataset)
    assert (x.shape, dataset.classes) == ((2, 4, 6, 8, 1), ("0", "2", "4"))
    assert np.array_equal(y, [mask // 2] * 2)
    with pytest.raises(DataError, match="volumes differ in size"):
        load_dataset(tmp_path)
    save(tmp_path / "labelsTr" / "a.1.nii", mask, np.eye(4))
    with pytest.raises(DataError, match="does not cover the same space"):
        load_dataset(tmp_path, (4, 6, 8, 1))
    save(tmp_path / "labelsTr" / "a.1.nii", mask / np.float32(3))
    with pytest.raises(DataError, match="holds fractions"):
        load_dataset(tmp_path, (4, 6, 8, 1))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize("kept", [0, 100, -4])
def test_a_cut_file_is_named(tmp_path, name, kept):
    path = save(tmp_path / name, noise(9, 9, 9))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DataError, match=f"{name} is .*damaged"):
        read(path, (4, 6, 8, 1))


def test_a_changed_byte_fails_the_checksum(tmp_path):
    content = bytearray(gzip.compress(save(tmp_path / "a.nii", noise(9, 9, 9)).read_bytes(), 0))
    content[-20] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(content)
    with pytest.raises(DataError, match="CRC"):
        read(tmp_path / "a.nii.gz")


@pytest.mark.parametrize(
    ("volume", "says"),
    [
        (np.full((2, 2, 2), np.nan), "NaN"),
        (np.zeros((2, 2, 2), np.complex64), "complex64 voxels"),
        (noise(2, 2, 2, 2, 2), "only one axis past the third"),
    ],
)
def test_other_faults_are_named(tmp_path, volume, says):
    with pytest.raises(DataError, match=says):
        read(save(tmp_path / "a.nii", volume))


@pytest.mark.parametrize(("side", "error"), [(2000, LimitError), (800, DataError)])
def test_a_huge_size_is_refused_from_the_header(tmp_path, side, error):
    patched(save(tmp_path / "a.nii", VOLUME), 42, np.int16([side] * 3))
    with pytest.raises(error, match=f"{side}x{side}x{side}"):
        read(tmp_path / "a.nii", (4, 6, 8, 1))


def patched(path, at, value):
    content = bytearray(path.read_bytes())
    content[at : at + value.nbytes] = value.tobytes()
    path.write_bytes(content)
    return path


def test_the_offset_of_the_voxels_may_be_left_at_0_but_has_a_limit(tmp_path):
    path = save(tmp_path / "a.nii", VOLUME)
    assert np.array_equal(read(patched(path, 108, np.float32(0)))[..., 0], VOLUME)
    with pytest.raises(LimitError, match="before its voxels"):
        read(patched(path, 108, np.float32(2**30)))


@pytest.mark.parametrize(("qform", "sform"), [(0, 0), (1, 0), (0, 2), (1, 4)])
def test_a_result_has_the_geometry_of_its_scan(tmp_path, qform, sform):
    affine = nibabel.affines.from_matvec(2 * nibabel.eulerangles.euler2mat(0.3, 1.2), [3, 4, 5])
    scan = nibabel.Nifti1Image(VOLUME, None)
    scan.set_qform(affine, qform)
    scan.set_sform(nibabel.affines.from_matvec(affine[:3, :3]), sform)
    scan.header["xyzt_units"] = 2 + 56  # millimetres, and a unit of time that does not exist
    nibabel.save(scan, path := tmp_path / "a.nii")
    write_sample(tmp_path / "out.nii", read(path), path)
    scan, written = nibabel.load(path), nibabel.load(tmp_path / "out.nii")
    assert np.array_equal(written.dataobj, VOLUME)
    assert np.array_equal(written.affine, scan.affine)
    assert np.array_equal(written.get_qform(), scan.get_qform())
    assert written.header.get_xyzt_units() == ("mm", "unknown")


def test_a_side_too_long_for_nifti_1_is_written(tmp_path):
    write_sample(tmp_path / "out.nii", volume := noise(2, 40_000, 2, 1))
    assert np.array_equal(read(tmp_path / "out.nii"), volume)
