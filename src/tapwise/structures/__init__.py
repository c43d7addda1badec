"""What a filter computes from its weights, and the derivatives that rules need.

`engine.protocols` has the interface.
"""
