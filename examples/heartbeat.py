"""Uncover a foetal heartbeat: python heartbeat.py foetal_ecg.dat

The record is from DaISy (De Lathauwer and Callaerts). Its columns are the time, five abdominal leads, and
three chest leads that hear only the mother. Cancelling those from an abdominal lead leaves the foetus.
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import correlate

import tapwise as tw
from tapwise.cli import run

if len(sys.argv) != 2:
    sys.exit(__doc__)
path = sys.argv[1]
if status := run(["cancel", path, "--reference", "7,8,9", "--signal", "2", "-o", "heartbeat.csv"]):
    sys.exit(status)

leads = tw.read(path, 7, 2)
panels = (
    ("chest lead", leads["7"], "#8793a0"),
    ("abdominal lead", leads["2"], "#e8830c"),
    ("abdominal lead, cleaned", tw.read("heartbeat.csv")["cleaned"], "#0b63b6"),
)
figure = Figure(figsize=(8, 4.6), layout="constrained")
for axes, (title, lead, colour) in zip(figure.subplots(3, sharex=True), panels, strict=True):
    size = abs(lead) - abs(lead).mean()
    period = 50 + np.argmax(correlate(size, size)[len(size) - 1 :][50:])  # past the width of one beat
    label = f"{title}: {period} samples from beat to beat"
    print(label)
    axes.plot(lead, color=colour, linewidth=0.7)
    axes.set_title(label, loc="left", size=11)
    axes.spines[["top", "right"]].set_visible(False)
axes.set(xlabel="sample", xlim=(0, len(leads["2"])))
figure.savefig("heartbeat.png")
