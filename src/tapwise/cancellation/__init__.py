"""Cancelling files: choosing a method that suits the signals, and streaming them through it."""
