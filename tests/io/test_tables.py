import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opening import open_signal

from tapwise.io.formats import text as text_module
from tapwise.io.pairs import open_pair
from tapwise.io.recording import read

U, Y = [0.5, -1.25, 2.0], [3.0, 0.125, -4.5]
ROWS = "0.5,3\n-1.25,0.125\n2,-4.5\n"


@pytest.fixture
def table(tmp_path):
    def save(text):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        "u,y\n" + ROWS,
        "\ufeffU , Y\r" + ROWS.replace("\n", "\r"),
        "u;y\r\n" + ROWS.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        '"u","y"\n"0,5","3"\n"-1,25","0,125"\n"2","-4,5"',
        "# u y\n   0.5 \t 3\n -1.25   0.125 \n2 -4.5\n",
        "u (V) y [mV]\n" + ROWS.replace(",", " "),
        "u\ty\t\n" + ROWS.replace(",", "\t").replace("\n", "\t\n"),
        "Bench test 3\nModel,DS1054\nPoints,3\n\nu,y\nV,V\n" + ROWS,
        "left,right\nu,y\n" + ROWS,
        "u,y,\n0.5,3,\n\n  \n\N{MINUS SIGN}1.25,0.125,\n2,-4.5,\n,,\n,,\n\n",
        'u,remark,y\n0.5,"a, b",3\n-1.25,,0.125\n2,c,-4.5\n',
        "u,y,gain\n0.5,3,10\n-1.25,0.125\n2,-4.5\n",
        "when,u,y\n" + "".join(f"2024-01-01 10:00:0{at},{row}\n" for at, row in enumerate(ROWS.split())),
        "u;y\n0,5;3.0\n-1,25;0.125\n2;-4.5\n",
        "sep=;\nu;y\n-;-\n" + ROWS.replace(",", ";"),
        "u,y\n0.50 V,$3.00\n-1.25 V,$0.125\n2.00 V,($4.50)\n",
        "u,y\n50%,3\n-125%,1.25D-01\n200%,4.5-\n",
        'u,"a\nremark",y\n0.5,"two\nlines",3\n-1.25,,0.125\n2,c,-4.5\n',
        "run,u,y\n" + "".join(f"a,{row}\n" for row in ROWS.split()) + "\nTotal,1.25,-1.375\nSaved by hand\n",
        "y,u\n3,0.5\n0.125,-1.25\n-4.5,2\n",
    ],
)
def test_every_spelling_gives_the_same_signals(table, text):
    path = table(text)
    assert [signal.tolist() for signal in open_pair([path]).read()] == [U, Y]
    assert read(path, "Y")["Y"].tolist() == Y


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    marks=st.sampled_from([",.", ";,", ";.", "\t.", "\t,", " .", " ,"]),
    header=st.booleans(),
    title=st.sampled_from(["", "My scope\n\n", "# taken on day 3\n"]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    trailing=st.booleans(),
    shape=st.tuples(st.integers(20, 300), st.integers(1, 4)),
)
def test_any_table_reads_back_exactly(tmp_path_factory, marks, header, title, ending, trailing, shape):
    values = np.random.default_rng(shape).standard_normal(shape)
    rows = [list("abcd"[: shape[1]])] * header + [
        [repr(v).replace(".", marks[1]) for v in row] for row in values.tolist()
    ]
    path = tmp_path_factory.mktemp("table") / "table.txt"
    path.write_text(title + "".join(marks[0].join(row + [""] * trailing) + "\n" for row in rows), newline=ending)
    np.testing.assert_array_equal(np.column_stack(list(read(path).values())), values)


@pytest.mark.parametrize("line", [2, 3, 150, 201])
@pytest.mark.parametrize("cell", ["", "n/a", "#DIV/0!", "inf", "about 3"])
@pytest.mark.parametrize("column", [0, 1])
def test_a_missing_cell_is_nan_and_a_bad_one_is_placed(table, monkeypatch, line, cell, column):
    monkeypatch.setattr(text_module, "CELLS", 120)
    rows = [["u", "y"]] + [[f"{np.sin(n):.3f}", f"{np.cos(n):.3f}"] for n in range(200)]
    rows[line - 1][column] = cell
    path, name = table("\n".join(map(",".join, rows))), "uy"[column]
    is_missing = cell not in ("inf", "about 3")
    with pytest.raises(
        ValueError, match=f"line {line}, {name}: " + ("the value is missing" if is_missing else f"'{cell}'")
    ):
        list(open_pair([path]).blocks())
    if is_missing:
        assert np.flatnonzero(np.isnan(read(path)[name])).tolist() == [line - 2]
    assert open_signal(path, 2 - column).read().shape == (200,)


@pytest.mark.parametrize("text", ["u,y\n1.5,2\n,\n3,4\n,\n", "u\n1.5\n\n3\n\n"])
def test_an_empty_row_is_a_missing_sample(table, text):
    np.testing.assert_equal(read(table(text))["u"], [1.5, np.nan, 3])


def test_lines_are_counted_past_blanks_remarks_and_cells_of_two_lines(table):
    path = table('Title\n\nu,y,remark\n1,2,"checked:\nvalves 1,2 ok"\n\n# paused\n3,1,\n2,x,\n0,4,\n5,3,\n')
    signals = read(path, "u")
    assert signals["u"].tolist() == [1, 3, 2, 0, 5] and "line 7: left out" in signals.notes[0]
    with pytest.raises(ValueError, match="line 9, y: 'x'"):
        read(path)


def test_a_column_may_begin_after_the_first_rows(table, monkeypatch):
    monkeypatch.setattr(text_module, "CELLS", 3000)
    path = table("u;y\n" + "".join(f"{n % 7},5;{'1,25' * (n >= 4500)}\n" for n in range(5000)))
    np.testing.assert_equal(read(path)["y"], np.where(np.arange(5000) < 4500, np.nan, 1.25))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("u y z\n1.5 2 3\n1 2\n5 1 2\n0 1 4\n", "line 3 does not have the table's 3 cells"),
        ("u,y\n1.5,2\n1,5,2\n3,4\n0.5,1\n", "line 3 does not have the table's 2 cells"),
        ("u;y\n1,5;2,5\n1.234;2,5\n3,5;4,5\n0,5;1,5\n", "'1.234' is not"),
        ('u,y\n"1,095","2,500"\n"3,125","4,000"\n', "'1,095' may separate thousands or decimals"),
        ("u,y\n1.5 V,2\n2.5 V,3\n3.5 mV,4\n", "line 4, u: '3.5 mV'"),
        ('u,y,z\n1.5,2,"\n2.5,x,"\n3.5,4,a\n0.5,4,a\n', "quote is not closed"),
        ("", "no rows of numbers"),
        ("u,y\n", "no rows of numbers"),
        ("1.5,2,3,4\n", "single row"),
        ("\0\1\2\3" * 9, "binary file.*raw="),
    ],
)
def test_what_would_shift_time_or_change_a_value_is_refused(table, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(table(text))


@pytest.mark.parametrize(
    ("header", "step", "rate"),
    [
        ("time,u,y", 1 / 44100, 44100),
        ("Time (ms),u,y", 0.125, 8000),
        ("t,u,y\n[µs],[V],[V]", 1, 1e6),
        ("x-axis,1,2\nsecond,Volt,Volt", 0.002, 500),
        ("", 0.002, 500),
        (",0,1", 1, None),
        ("index,u,y", 1, None),
        ("Sample rate,48000\nn,u,y", 1, 48000),
        ("# fs = 2.5 MHz", 1, 2.5e6),
    ],
)
def test_time_gives_the_rate_and_is_not_the_input(table, header, step, rate):
    u, y = np.random.default_rng(0).standard_normal((2, 3000))
    pair = open_pair([table(header + "".join(f"\n{n * step:.6f},{u[n]},{y[n]}" for n in range(3000)))])
    assert pair.rate == rate
    np.testing.assert_array_equal(pair.read(), [u, y])


@pytest.mark.parametrize("header", ["I_in,Q_in,I_out,Q_out", "Re(x),Im(x),Re(y),Im(y)", "I1,Q1,I2,Q2"])
def test_column_pairs_are_complex(table, header):
    path = table(header + "\n1,2,3,4\n-5,6,7,8\n")
    for pair in open_pair([path]), open_pair([path], "1,2", 3):
        np.testing.assert_array_equal(pair.read(), [[1 + 2j, -5 + 6j], [3 + 4j, 7 + 8j]])


def test_complex_cells(table):
    x, d = open_pair([table("x,d\n1+2i,3\n(-5-6e-1j),7\n")]).read()
    assert (x.tolist(), d.tolist(), d.dtype) == ([1 + 2j, -5 - 0.6j], [3, 7], float)


def test_whole_numbers_are_not_taken_for_decimal_commas(table):
    assert open_pair([table("12,5\n-3,0\n7,10\n")]).read()[1].tolist() == [5, 0, 10]
    assert open_signal(table("12,5\n-0,3\n7,01\n")).read().tolist() == [12.5, -0.3, 7.01]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("chunk", [1, 2, 5, 9])
def test_a_table_may_be_cut_anywhere(table, monkeypatch, ending, chunk):
    monkeypatch.setattr(text_module, "CELLS", chunk)
    path = table("\ufeff" + (ROWS + "\n" + ROWS).rstrip().replace("\n", ending))
    np.testing.assert_array_equal(open_pair([path]).read(), [U + U, Y + Y])


@pytest.mark.parametrize("header", ["time (ms),u,y\nms,V,V\n", "time \uff08ms\uff09,u,y\n"])
def test_the_unit_of_time_given_twice_or_in_wide_brackets(table, header):
    assert read(table(header + "0,1,2\n0.5,3,1\n1,2,5\n")).rate == 2000
