"""Track a nonlinear radio channel that changes with time (Van Vaerenbergh's record, from kafbox).

    python examples/tracking.py mimotestbed8K.dat

The file has two columns, input and output, with a comma between. Each error is taken before the filter
learns from its sample.
"""

import argparse

import numpy as np

import tapwise as tw

SETTLING = 1000

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("record", type=argparse.FileType())
record = np.loadtxt(parser.parse_args().record, delimiter=",", ndmin=2)
if record.shape[1] != 2 or len(record) <= SETTLING:
    parser.error(f"the record must be two columns of more than {SETTLING:,} numbers")
x, d = record.T

# A curve, then four taps. `drift` is how fast the weights are expected to change.
filters = {
    "linear RLS": tw.RLS(4, forgetting=0.98),
    "nonlinear, default drift": tw.WienerHammerstein(taps=(1, 4)),
    "nonlinear, drift=1e-3": tw.WienerHammerstein(taps=(1, 4), rule=tw.Kalman(drift=1e-3)),
}
for name, f in filters.items():
    error = f.adapt(x, d).error[SETTLING:]
    print(f"{name}: mean square error {10 * np.log10(np.mean(error**2)):.1f} dB")
