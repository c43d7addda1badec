"""A filter that goes on learning, as an object file. Its code is the kernels that Python runs.

A device wraps a filter's parts for C: there is one for `adapting`, `controlling` and `equalising`. `memory` lays its
arrays in one block, `emitting` compiles it for one of the `targets`, and `job` adds the header.
"""
