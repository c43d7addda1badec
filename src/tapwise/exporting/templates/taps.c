/* Stage $n: FIR filters of $summary.
 * Each output's row has a gain for every input at lag 0, then at lag 1, and so on. */
$table

static void stage$n(${prefix}_state *state, const real *x, real *y)
{
    const real *const past = remember(state->past$n, &state->newest$n, $length, x, $inputs);
    for (int j = 0; j < $outputs; j++)
        y[j] = dot(taps$n[j], past, $length);
}
