"""The family of state-space models."""
