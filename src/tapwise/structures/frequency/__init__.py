"""Long FIR filters that work on spectra, a block at a time."""
