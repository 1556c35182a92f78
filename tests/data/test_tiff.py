import sys

import numpy as np
import pytest
import tifffile
from data_files import everything, noise, read, save_image
from PIL import Image

from cnndsl.data.fitting import Fitting
from cnndsl.data.formats import read_mask, write_sample
from cnndsl.data.loading import load_dataset
from cnndsl.errors import DataError, LimitError, PluginError

STACK = noise(5, 6, 8, 2)


@pytest.fixture
def save(tmp_path):
    def write(array, name="a.tif", **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        tifffile.imwrite(tmp_path / name, array, **{"photometric": "minisblack", **options})
        return tmp_path / name

    return write


def retag(path, **tags):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages[0].tags[name].overwrite(value)
    return path


@pytest.mark.parametrize("extra", ["unspecified", "unassalpha"])
@pytest.mark.parametrize("planar", [False, True])
def test_an_infrared_band_is_kept_and_weights_no_colour(save, extra, planar):
    bands = np.tile(np.uint8([200, 100, 50, 0]), (6, 8, 1))
    stored, layout = (bands.transpose(2, 0, 1), "separate") if planar else (bands, "contig")
    path = save(stored, photometric="rgb", extrasamples=[extra], planarconfig=layout)
    np.testing.assert_allclose(read(path, (3, 5, 4)), bands[:3, :5], atol=1e-3)
    if extra == "unspecified":
        with pytest.raises(DataError, match="write `input 6x8x4`"):
            read(path, (6, 8, 3))


def test_many_bands_resize_as_grey_images_do(save):
    bands = noise(20, 30, 7).astype(np.uint16) * 257
    path = save(bands, planarconfig="contig")
    assert np.array_equal(read(path), bands // 257)
    for fitting in ({}, {"mode": "crop", "crop_fraction": 0.9, "interpolation": "bicubic"}):
        grey = read(save(bands[..., 4], "grey.tif"), (9, 8, 1), **fitting)
        np.testing.assert_allclose(read(path, (9, 8, 7), **fitting)[..., 4:5], grey, atol=1e-2)


def test_twelve_bits_span_the_whole_range(save):
    packed = np.frombuffer(bytes.fromhex("000555aaafff"), np.uint8)[None]
    path = retag(save(packed, metadata=None, byteorder="<"), ImageWidth=4, BitsPerSample=12)
    np.testing.assert_allclose(read(path).ravel(), [0, 85, 170, 255], atol=1e-4)


@pytest.mark.parametrize("shape", [(6, 8), (5, 6, 8)])
@pytest.mark.parametrize("step", [np.uint8(1), np.uint16(257)])
def test_white_is_zero_at_any_depth(save, shape, step):
    path = save(noise(*shape) * step, photometric="miniswhite")
    assert np.array_equal(read(path)[..., 0], 255 - noise(*shape))


@pytest.mark.parametrize("shape", [(6, 8), (5, 6, 8)])
@pytest.mark.parametrize("dtype", ["i1", "i2", "u4", "f4"])
def test_pixels_with_no_fixed_range_are_refused_but_serve_as_masks(save, shape, dtype):
    path = save(mask := (noise(*shape) % 3).astype(dtype))
    with pytest.raises(DataError, match="no fixed range"):
        read(path)
    assert np.array_equal(read_mask(path, shape, Fitting()), mask)


def test_deep_colour_keeps_its_levels_and_converts_as_other_images_do(save, tmp_path):
    levels = np.arange(360, dtype=np.uint16).reshape(10, 12, 3)
    np.testing.assert_allclose(read(save(levels, photometric="rgb")), levels / 257, 1e-6)
    deep = save(noise(6, 8, 4) * np.uint16(257), photometric="rgb")
    png = save_image(tmp_path / "a.png", noise(6, 8, 4))
    for shape in (None, (6, 8, 1), (6, 8, 4)):
        np.testing.assert_allclose(read(deep, shape), read(png, shape), atol=1.01)


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("ZCYX", {"imagej": True}),
        ("TCYX", {"imagej": True}),
        ("CZYX", {"ome": True, "compression": "zlib"}),
        ("ZYXS", {"planarconfig": "contig", "extrasamples": ["unspecified"]}),
    ],
)
def test_hyperstacks(save, axes, options):
    stored = STACK.transpose(["ZYXC".index({"T": "Z", "S": "C"}.get(it, it)) for it in axes])
    path = save(stored, metadata={"axes": axes}, **options)
    assert np.array_equal(read(path), STACK)
    for shape in ((6, 8, 2), (5, 6, 8, 1), (5, 2)):
        with pytest.raises(DataError, match="holds 5 slices of 2 bands"):
            read(path, shape)


def test_plain_pages_are_slices_or_the_channels_of_an_image(tmp_path):
    first, *rest = map(Image.fromarray, STACK[..., 0])
    path = save_image(tmp_path / "a.tif", first, save_all=True, append_images=rest)
    assert np.array_equal(read(path), STACK[..., :1])
    assert np.array_equal(read(path, (6, 8, 5)), STACK[..., 0].transpose(1, 2, 0))
    with pytest.raises(DataError, match="write `input 5x6x8x1`"):
        read(path, (6, 8, 1))


def test_pages_written_one_by_one_and_a_thumbnail(save):
    for page in STACK[..., 0]:
        path = save(page, append=True)
    save(noise(3, 4), append=True, subfiletype=1)
    assert np.array_equal(read(path), STACK[..., :1])
    save(noise(7, 7), append=True)
    with pytest.raises(DataError, match="separate images"):
        read(path)


def test_shapes_that_can_mean_two_things(save):
    for array in (noise(3, 6, 8), noise(6, 8, 2)):
        with pytest.raises(DataError, match="--input-shape"):
            read(save(array))
    assert np.array_equal(read(save(STACK), STACK.shape), STACK)
    with pytest.raises(DataError, match="name its axes"):
        read(save(STACK), (4, 4, 4, 2))
    with pytest.raises(DataError, match="each time point"):
        read(save(noise(2, 5, 6, 8), imagej=True, metadata={"axes": "TZYX"}))
    with pytest.raises(DataError, match="holds 1 slice"):
        read(save(noise(6, 8, 2), planarconfig="contig"), (5, 6, 8, 2))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_stack_turns_as_pillow_turns_a_page(save, orientation):
    tags = [(274, "H", 1, orientation, False)]
    page = read(save(STACK[0, ..., 0], "page.tif", extratags=tags))
    assert np.array_equal(read(save(STACK[..., 0], extratags=tags))[0], page)


def test_stacks_with_masks(save, tmp_path):
    mask = STACK[..., 0] % 2
    save(STACK[..., 0], "images/a.tif")
    save(np.uint8([[0, 0, 0], [255, 0, 0]])[mask], "masks/a_mask.tif", photometric="rgb")
    dataset = load_dataset(tmp_path)
    x, y = everything(dataset)
    assert dataset.classes == ("0", "#ff0000")
    assert np.array_equal(x, [STACK[..., :1]])
    assert np.array_equal(y, [mask])


def test_results_are_written_at_the_size_of_their_source(save, tmp_path):
    source, path = save(noise(10, 6, 16)), tmp_path / "out.tif"
    write_sample(path, STACK[..., 0].astype(int), source, is_mask=True)
    assert np.array_equal(tifffile.imread(path), STACK[..., 0].repeat(2, 0).repeat(2, 2))
    for result in (STACK / 2, STACK[0] / 2):
        write_sample(path, result)
        assert np.array_equal(np.moveaxis(tifffile.imread(path), -3, -1), result)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"metadata": None}, {}])
@pytest.mark.parametrize("share", [0, 0.3, 0.6])
@pytest.mark.parametrize("is_silenced", [False, True])
def test_a_cut_stack_is_never_read_in_part(save, options, share, is_silenced, monkeypatch):
    monkeypatch.setattr(tifffile.logger(), "disabled", is_silenced)
    path = save(noise(9, 40, 40), **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DataError, match=r"a\.tif is .*damaged"):
        read(path, (4, 4, 4, 1))


def test_a_huge_size_is_refused_from_the_header(save):
    path = retag(save(noise(6, 8), metadata=None), ImageWidth=60_000, ImageLength=60_000)
    with pytest.raises((LimitError, DataError), match=r"limit|damaged"):
        read(path, (4, 4, 1))


def test_lzw_needs_an_extra_only_for_a_stack(tmp_path):
    first, *rest = map(Image.fromarray, STACK[..., 0])
    path = save_image(tmp_path / "a.tif", first, compression="tiff_lzw")
    assert np.array_equal(read(path), STACK[0, ..., :1])
    save_image(path, first, compression="tiff_lzw", save_all=True, append_images=rest)
    if "imagecodecs" in sys.modules:
        assert np.array_equal(read(path), STACK[..., :1])
    else:
        with pytest.raises(PluginError, match=r"\[tiff\]"):
            read(path)


def test_compressed_rgba_needs_no_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    pixels = noise(6, 8, 4)
    Image.fromarray(pixels).save(tmp_path / "a.tif", compression="tiff_lzw")
    np.testing.assert_array_equal(read(tmp_path / "a.tif", (6, 8, 4)), pixels)


def test_a_png_that_is_named_as_a_tiff(tmp_path):
    path = save_image(tmp_path / "a.tif", noise(6, 8), format="PNG")
    assert np.array_equal(read(path)[..., 0], noise(6, 8))
    assert np.array_equal(read_mask(path, (6, 8), Fitting()), noise(6, 8))
    write_sample(tmp_path / "out.tif", noise(3, 4), path, is_mask=True)
    assert tifffile.imread(tmp_path / "out.tif").shape == (6, 8)


def test_gdals_mask_of_valid_pixels_is_no_second_image(save):
    save(noise(6, 8, 3), photometric="rgb", metadata=None)
    path = save(np.ones((6, 8), bool), photometric="mask", subfiletype=4, append=True)
    assert np.array_equal(read(path), noise(6, 8, 3))


def test_a_stack_of_jpeg_pages_is_rgb(save):
    pytest.importorskip("imagecodecs")
    pages = np.tile(np.uint8([200, 100, 50]), (5, 16, 16, 1))
    path = save(pages, photometric="rgb", compression="jpeg")
    np.testing.assert_allclose(read(path), pages, atol=2)


def test_a_loop_of_pages_ends(save):
    path = save(noise(120, 6, 8), metadata=None)
    with tifffile.TiffFile(path) as file:
        link, target = file.pages.next_page_offset, file.pages[110].offset
    with path.open("rb+") as file:
        file.seek(link)
        file.write(np.uint32(target).tobytes())
    with pytest.raises((LimitError, DataError), match=r"20,000 pages|breaks off"):
        read(path)


@pytest.mark.parametrize(
    ("inside", "slices", "says"),
    [
        ('<UUID FileName="b.tif">urn:uuid:1</UUID>', 1, "names `b.tif`"),
        ("", 10**9, "limit of 20,000 pages"),
    ],
)
def test_ome_xml_opens_no_other_file_and_has_a_limit(save, inside, slices, says):
    sizes = f'SizeX="8" SizeY="6" SizeZ="{slices}" SizeC="1" SizeT="1" DimensionOrder="XYZCT"'
    xml = f"<OME><Image><Pixels {sizes}><TiffData>{inside}</TiffData></Pixels></Image></OME>"
    with pytest.raises((LimitError, DataError), match=says):
        read(save(noise(6, 8), description=xml, metadata=None))


def test_a_strip_that_unpacks_past_its_pixels_is_refused(save):
    path = save(noise(60, 8, 2), planarconfig="contig", compression="lzma", metadata=None)
    with pytest.raises(DataError, match="unpacks to more than its pixels"):
        read(retag(path, ImageLength=6, RowsPerStrip=6))


def test_a_mask_that_claims_rgb_with_one_band(save):
    path = retag(
        save(STACK[..., 0], imagej=True, metadata={"axes": "ZYX"}), PhotometricInterpretation=2
    )
    assert np.array_equal(read_mask(path, (5, 6, 8), Fitting()), STACK[..., 0])
