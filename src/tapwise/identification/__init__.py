"""Choosing, fitting and scoring a model of a recorded system."""
