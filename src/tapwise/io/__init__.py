"""Signal files: tables, audio, MATLAB and NumPy."""
