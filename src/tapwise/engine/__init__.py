"""Compilation, vector primitives, delay lines and the drivers that every filter runs on."""
