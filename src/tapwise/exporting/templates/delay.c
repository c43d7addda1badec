/* Stage $n: a dead time. It exchanges each frame for the oldest in a ring. */
static void stage$n(${prefix}_state *state, const real *x, real *y)
{
    real *const oldest = state->delayed$n[state->oldest$n];
    for (int i = 0; i < $width; i++) {
        y[i] = oldest[i];
        oldest[i] = x[i];
    }
    if (++state->oldest$n == $samples)
        state->oldest$n = 0;
}
