"""From a step test to a PI controller, which is then checked on the nonlinear model. It needs python-control."""

import control
import numpy as np
from scipy.signal import lfilter

import tapwise as tw

# A valve with a dead zone, before a lag of 8 s and a dead time of 2 s.
random = np.random.default_rng(0)
valve = np.repeat(random.uniform(-1, 1, 30), 40)
opening = np.sign(valve) * np.maximum(abs(valve) - 0.15, 0)
pole = np.exp(-1 / 8)
flow = 5 * lfilter([0, 0, 0, 1 - pole], [1, -pole], opening) + 0.03 * random.normal(size=len(valve))
found = tw.identify(valve, flow, rate=1)
print("Plant:", found.transfer_function)

# Skogestad's SIMC rule, for the highest gain that the record leaves likely.
gain, lag, dead_time = found.confidence["gain"][1].item(), found.time_constants[0], found.dead_time + 0.5
proportional, integral_time = lag / (gain * 2 * dead_time), min(lag, 8 * dead_time)
z = control.tf([1, 0], [1], 1)
controller = proportional * (1 + z / (z - 1) / integral_time)

# At rest the valve does nothing, so the margins are those of the typical model.
typical = found.model.linearise("typical")
margins = control.stability_margins(
    controller * control.ss(typical.A, typical.B, typical.C, typical.D, 1), method="frd"
)
print(f"PI gain {proportional:.2f}, integral time {integral_time:.1f} s, phase margin {margins[1]:.0f} degrees")

found.model.restart()
flows, total = [0.0], 0.0
for _ in range(120):
    error = 2.0 - flows[-1]
    total += error / integral_time
    flows.append(float(found.model.filter(np.clip(proportional * (error + total), -0.95, 0.95))))
print(f"On the nonlinear model a set point of 2 overshoots to {max(flows):.2f}, and ends at {flows[-1]:.2f}")
