/* Stage $n: state equations, from the input u and the state s to the output y. Any curves map z to w.
 * They give the state's change and not its next value, so that a slow pole keeps all its digits.
 * A change's tiny constant keeps the state clear of subnormal numbers, which are slow. */
static void stage$n(${prefix}_state *state, const real *u, real *y)
{
    const real *const s = state->s$n;
    real change[$order];

$body

    for (int i = 0; i < $order; i++)
        accumulate(&state->s$n[i], &state->carry$n[i], change[i]);
}
