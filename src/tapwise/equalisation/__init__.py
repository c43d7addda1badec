"""The parts of the equaliser: its constellation, its phase loop, and the receiver that joins them to an FIR filter."""
