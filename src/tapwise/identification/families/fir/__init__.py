"""Sums of branches, each an FIR filter, a curve and another FIR filter."""
