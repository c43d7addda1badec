"""Batch fitting of state-space models, on signals that have been brought to order one."""
