import numpy as np
import pytest

from cnndsl.data.inputs import find_inputs
from cnndsl.errors import DataError


@pytest.fixture
def read(tmp_path):
    def read(text, shape=None):
        (tmp_path / "m.txt").write_bytes(text.encode())
        (sample,) = find_inputs([tmp_path / "m.txt"])[0].samples(shape)
        return sample[..., 0].tolist()

    return read


@pytest.mark.parametrize("shape", [None, (2, 3, 1)])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "text",
    [
        "array([[ 3. ,  1. , -1.5],\n       [ 1. ,  0. ,  7. ]], dtype=float32)",
        "x = np.array([[3, 1, -1.5], [1, 0, 7]])\n",
        "tensor([[ 3.0000,  1.0000, -1.5000],\n   [ 1.0000, 0.0000, 7.0000]], grad_fn=<Add0>)",
        "tensor([[3., 1., -1.5], [1., 0., 7.]], device='cuda:0', dtype=torch.float16)",
        "tf.Tensor(\n[[ 3.   1.  -1.5]\n [ 1.   0.   7. ]], shape=(2, 3), dtype=float32)",
        "[[ 3.0e+00  1.0e+00\n  -1.5e+00]\n [ 1.0e+00  0.0e+00\n   7.0e+00]]",
        "Parameter containing:\ntensor([[3., 1., -1.5], [1., 0., 7.]], requires_grad=True)",
        "(3, 1, -1.5)\n(1, 0, 7)",
        "{{3, 1, -1.5}, {1, 0, 7}}",
        "((3, 1, -1.5), (1, 0, 7))",
        "[3, 1, -1.5]\n[1, 0, 7]",
        "[3, 1, -1.5],\n[1, 0, 7]",
        "```python\n[[3, 1, -1.5],\n [1, 0, 7]]\n```",
        "A = [3 1 -1.5; 1 0 7];",
        "[3,1,-1.5;1,0,7]",
        "[3 1 -1.5;\n 1 0 7]",
        "3 1 -1.5; 1 0 7",
        "3,1,-1.5;1,0,7",
        "3 1 -1.5;\n1 0 7;",
        "3, 1, -1.5;\n1, 0, 7",
        "3 1 -1,5\n1 0 7,0",
        "A =\n\n    3.0000    1.0000   -1.5000\n    1.0000         0    7.0000\n",
        "2×3 Matrix{Float64}:\n 3.0  1.0  -1.5\n 1.0  0.0   7.0",
        "     [,1] [,2] [,3]\n[1,]    3    1 -1.5\n[2,]    1    0  7.0",
        "     a b    c\n[1,] 3 1 -1.5\n[2,] 1 0  7.0",
        "  V1 V2   V3\n1  3  1 -1.5\n2  1  0  7.0",
        '"V1" "V2" "V3"\n"1" 3 1 -1.5\n"2" 1 0 7',
        '"","V1","V2","V3"\n"1",3,1,-1.5\n"2",1,0,7',
        "   0  1    2\n0  3  1 -1.5\n1  1  0  7.0",
        "   a  b    c\nx  3  1 -1.5\ny  1  0  7.0\n\n[2 rows x 3 columns]",
        "| a | b | c |\n|---|:-:|---|\n| 3 | 1 | -1.5 |\n| 1 | 0 | 7 |",
        "# a,b,c\n3,1,-1.5\n1,0,7",
    ],
)
def test_a_matrix_as_programs_print_it(read, text, newline, shape):
    assert read(text.replace("\n", newline), shape) == [[3, 1, -1.5], [1, 0, 7]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[1 2 ... 8 9]\n [1 2 ... 8 9]]", "leaves values out"),
        ("   0  1  ...  9\n0  1  2  ...  3", "leaves values out"),
        ("A =\n\n   1.0e+03 *\n\n    1.0000    2.0000\n    3.0000    4.0000", "common factor"),
        ("  Columns 1 through 2\n\n 1 2\n 3 4\n\n  Columns 3 through 4\n\n 5 6\n 7 8", "wrapped"),
        ("     [,1] [,2]\n[1,] 1 2\n     [,3] [,4]\n[1,] 3 4", "wrapped"),
        ("ans(:,:,1) =\n\n 1 2\n 3 4\n\nans(:,:,2) =\n\n 5 6\n 7 8", "several pages"),
        ("[1 2; 3 4]'", "not worked out"),
        ("np.array([[1, 2], [3, 4]]).T", "not worked out"),
        ("1/9 * [[1, 1], [1, 1]]", "not worked out"),
        ("[1,5 2,5; 3,5 4,5]", "both commas and spaces"),
        ("[[1, 2], [3, 4]", "do not pair up"),
        ("[[1, , 2], [3, , 4]]", "no number before it"),
        ("1,2;3,4", "decimal commas, or a row"),
        ("a b\n0 1 2\n1 3 4", "2 headings"),
        ("0 1\n5 6 7\n8 9 1", "2 headings"),
    ],
)
def test_what_cannot_be_read_whole_is_refused(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1,2\n5,6,7\n8,9,1", [[5, 6, 7], [8, 9, 1]]),
        ("0,1,2\n5,6,7\n8,9,1", [[0, 1, 2], [5, 6, 7], [8, 9, 1]]),
        ("[1 2\n 3 4]", [[1, 2], [3, 4]]),
        ("1 2\n3 4\n\n5 6\n7 8", [[1, 2], [3, 4], [5, 6], [7, 8]]),
        ("tensor([[[1, 2, 3], [4, 5, 6]]])", [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_a_shape_in_doubt_is_asked_for(read, text, expected):
    with pytest.raises(DataError, match="--input-shape"):
        read(text)
    assert read(text, (*np.shape(expected), 1)) == expected


@pytest.mark.parametrize("library", ["numpy", "torch", "pandas"])
def test_any_printed_matrix_is_read_back(read, library):
    module, rng = pytest.importorskip(library), np.random.default_rng(0)
    for _ in range(60):
        values = rng.integers(-3, 9, rng.integers(1, 9, 2)) / rng.choice([1, 4])
        values = values if rng.random() < 0.5 else values.astype(int)
        if library == "pandas":
            frame = module.DataFrame(values)
            texts = [frame.to_string(), frame.to_csv()] if min(values.shape) > 1 else []
        else:
            held = module.asarray(values)
            texts = [str(held), repr(held), str(values.tolist())]
        for text in texts:
            assert read(text) == values.tolist(), text
