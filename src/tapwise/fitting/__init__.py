"""Batch least squares, in memory that does not grow with samples x parameters."""
