/* Stage $n: a memory polynomial of the first signal. A frame of the delay line holds a sample, and then the powers
 * of its envelope. Each term has the places of its sample and its power in the line. */
$tables

static void stage$n(${prefix}_state *state, const real *x, real *y)
{
    real now[$frame];
    for (int i = 0; i < $parts; i++)
        now[i] = x[i];
    const real envelope = limit($envelope, 1);
    now[$parts] = 1;
    for (int i = $parts + 1; i < $frame; i++)
        now[i] = now[i - 1] * envelope;
    const real *const past = remember(state->past$n, &state->newest$n, $length, now, $frame);
    for (int i = 0; i < $width; i++)
        y[i] = i < $parts ? 0 : x[i];
    for (int t = 0; t < $terms; t++) {
        const real *const s = past + places$n[t][0], *const k = coefficients$n[t], gain = past[places$n[t][1]];
$sums
    }
}
