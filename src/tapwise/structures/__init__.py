"""What a filter computes from its weights, and the derivatives that rules need.

A structure is a part with a flat array `weights` and these compiled methods:

- `forward(x, y)` takes one sample of each input and writes one of each output.
- `respond(x, y)` does so for a block, when nothing is learned.
- `backward(errors)` returns `(amount, row, power)`: the error falls along `amount * conj(row)`.
- `narrow()` says whether it has one input, one output and one unit in each layer.
- `constrain()` brings the weights back into range, and `follow(meter)` hears of each new level.

For `Kalman` and batch fitting it also has `unknowns()`, which are the weights (as real and imaginary
parts unless the structure is holomorphic), and for each of `equations()` a `jacobian(index)` and a
`residual(errors, index)`.

Methods that start with an underscore run in Python: `_state()` and `_verify()` for model files, `_rest()`
and `_offset()` for the state of rest.
"""
