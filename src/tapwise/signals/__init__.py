"""Tools for signals, which know nothing of models: checks, lags, carrier offsets and spectra."""
