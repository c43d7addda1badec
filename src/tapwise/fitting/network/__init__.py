"""Batch fitting of networks with FIR synapses."""
