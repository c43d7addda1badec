import pytest
import typer
from matplotlib.image import imread
from typer.testing import CliRunner

from tapwise import experiments
from tapwise.cli.reproduce import reproduce


def figures(folder):
    assert all(imread(file).std() > 0.05 for file in folder.glob("*.png"))
    return {file.stem for file in folder.glob("*.png")}


def test_fir_synapses_draws_every_figure_and_returns_plain_tables(tmp_path):
    shares = []
    tables = experiments.reproduce("fir-synapses", tmp_path / "new", shares.append, effort=0.01)
    assert figures(tmp_path / "new") == {f"fir-synapses-{name}" for name in (2, 4, 5, "sweep")}
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert all(len(row) == len(table.columns) for table in tables for row in table.rows)
    final = {row[0]: row[3].median for row in tables[0].rows}
    assert final["defaults"] < -40 < final["FIR"] < -5
    assert [row[1] for row in tables[3].rows] == [5, 10, 20, 50] * 2


def test_the_command_prints_the_tables_that_it_saves(tmp_path):
    app, folder = typer.Typer(), tmp_path / "[bold]"
    app.command()(reproduce)
    result = CliRunner().invoke(app, ["log-filter", "-o", str(folder), "--effort", "0.01"], catch_exceptions=False)
    assert figures(folder) == {f"log-filter-{name}" for name in (2, 3, 4, 5, 6, "from-j", "mean", "basins")}
    assert str(folder) in result.stdout
    assert "Running trials" not in result.output
    for text in (result.stdout, (folder / "log-filter.md").read_text(encoding="utf-8")):
        assert "0.0944" in text
        assert "1685" in text


def test_bad_requests_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ValueError, match="'fir-synapses', 'log-filter'"):
        experiments.reproduce("other", tmp_path / "out")
    with pytest.raises(ValueError, match="effort"):
        experiments.reproduce("log-filter", tmp_path / "out", effort=0)
    assert not list(tmp_path.iterdir())
    (tmp_path / "file").write_text("kept")
    with pytest.raises(ValueError, match="cannot make the folder"):
        experiments.reproduce("log-filter", tmp_path / "file")
