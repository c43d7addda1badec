"""The same log gives the same records from every source."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import tapwise as tw
from tapwise.model.frames import unlabelled


def random_log(random):
    """A table, its rate, and the records that it holds. It may have any of the flaws of a real log."""
    length, step = int(random.integers(60, 160)), random.choice([0.02, 0.5, 60])
    signals = random.normal(size=(length, 2)).round(random.integers(1, 10))
    inner = np.arange(2, length - 2)
    signals[random.choice(inner, random.integers(0, 10)), 1] = np.nan
    lost = random.choice(inner, random.choice([0, 1, 6]))
    second = int(random.choice([length, length // 2]))  # Where a long pause begins another record.
    lost = lost[abs(lost - second) > 2]
    ticks = (
        np.arange(length)
        + 5000 * (np.arange(length) >= second)
        + random.choice([0, 0.05]) * random.uniform(-1, 1, length)
    )
    milliseconds = np.round(1000 * step * (ticks + 1)).astype(int)
    name, times = [
        ("time (ms)", milliseconds),
        ("Time", milliseconds / 1000),
        ("when", np.datetime64("2024-02-28T23:59:00") + milliseconds.astype("m8[ms]")),
    ][random.integers(3)]
    table = pd.DataFrame({name: times, "u": signals[:, 0], "y": signals[:, 1]}).drop(lost)
    signals[lost] = np.nan
    table = [table, table[::-1], table.iloc[random.permutation(len(table))]][random.integers(3)]
    if random.random() < 0.25:
        table = table.melt(name, var_name="tag")
    return table.reset_index(drop=True), 1 / step, [tuple(part.T) for part in np.split(signals, [second]) if len(part)]


def vectors(table, text=str):
    """For formats without dates or objects."""
    return {
        name: cells.to_numpy() if cells.dtype.kind in "if" else np.array(cells.astype(str), text)
        for name, cells in table.items()
    }


def to_hdf5(table, path):
    with h5py.File(path, "w") as file:
        file.update(vectors(table, bytes))


WRITERS = {
    "a.csv": lambda table, path: table.to_csv(path, index=False),
    "b.csv": lambda table, path: table.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S,%f"),
    "c.csv.gz": lambda table, path: table.to_csv(path, index=False, quoting=1, na_rep="#N/A", lineterminator="\r\n"),
    "a.txt": lambda table, path: table.to_csv(path, sep="\t", index=False, encoding="utf-16"),
    "a.xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2, startcol=1),
    "a.parquet": lambda table, path: table.to_parquet(path),
    "a.h5": to_hdf5,
    "a.mat": lambda table, path: savemat(
        path,
        {
            "log": {
                k.replace(" (ms)", "_ms"): v.astype(object) if v.dtype.kind == "U" else v
                for k, v in vectors(table).items()
            }
        },
    ),
    "a.npz": lambda table, path: np.savez(path, **vectors(table)),
    "a.npy": lambda table, path: np.save(path, np.rec.fromarrays(list(vectors(table).values()), names=list(table))),
}


def test_random_logs_give_their_records():
    for seed in range(200):
        table, _, records = random_log(np.random.default_rng(seed))
        np.testing.assert_equal(tw.read(table, "u", "y").records, records, err_msg=f"seed {seed}")


@pytest.mark.parametrize("seed", range(10))
def test_every_source_gives_the_same_records(seed):
    table, rate, records = random_log(np.random.default_rng(seed))
    for path, write in WRITERS.items():
        write(table, path)
    sources = dict(zip(WRITERS, WRITERS, strict=True)) | {"columns": table, "index": table.set_index(table.columns[0])}
    for name, source in sources.items():
        signals = tw.read(source, "u", "y")
        np.testing.assert_equal(signals.records, records, err_msg=name)
        assert signals.rate == pytest.approx(rate, rel=2e-3), name
        assert len(tw.read(source)) == 2, name
    if "u" in table:  # A fit is handed the stretches between the lost rows.
        x, d, stretches, labels = unlabelled(sources["index"]["u"], sources["index"]["y"])
        whole = np.hstack(records)
        np.testing.assert_equal(np.hstack(stretches or [(x, d)]), whole[:, ~np.isnan(whole[0])])
        assert labels["rate"] == pytest.approx(rate, rel=2e-3)
