"""Linear dynamics with learned curves in the loop.

With input u, state s and curves k = 1, 2, ..., one matrix maps v = (1, u, s, w) to (z, the next s, y), and
w[k] = curve_k(z[k]). z[k] depends only on the w before it, so curves may be in series within one sample.
"""
