"""`tapwise predistort`, and its model under the other commands."""

from pathlib import Path

import numpy as np
from scipy.signal import firwin, lfilter


def test_from_captures_to_a_drive(tapwise):
    def amplifier(u):
        return 4 * u / (1 + abs(u) ** 2) ** 0.5

    x = lfilter(firwin(101, 0.2, window="blackman"), 1, np.random.default_rng(0).normal(0, 0.5, (1200, 2)) @ [1, 1j])
    np.save("sent.npy", x)
    np.save("received.npy", np.r_[np.zeros(40), amplifier(x)])
    outcome = tapwise("predistort sent.npy received.npy --gain 2.5 --peak 0.6 --save m.json -o u.npy --plot p.png")
    assert outcome.status == 0, outcome.err
    assert all(words in outcome.out for words in ("gain of 2.5", "delay 40.00", "measured", "predicted", "ACLR"))
    drive = np.load("u.npy").ravel()
    assert abs(drive).max() <= 0.6 < abs(x).max()
    assert (amplifier(drive) - 2.5 * x)[100:-100].std() < 0.003 * x.std()
    assert tapwise("apply m.json sent.npy -o again.npy").status == tapwise("show m.json --plot m.png").status == 0
    np.testing.assert_allclose(np.load("again.npy").ravel(), drive, atol=1e-9)
    assert Path("p.png").exists()
    assert "swapped" in tapwise("predistort received.npy sent.npy").fault
    assert "two files" in tapwise("predistort sent.npy received.npy u.npy").fault
