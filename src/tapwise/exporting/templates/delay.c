/* The dead time: exchanges the frame x for the oldest in a ring. */
static void delay(${prefix}_state *state, real *x)
{
    real *const oldest = state->delayed[state->oldest];
    for (int i = 0; i < ${PREFIX}_INPUTS; i++) {
        const real leaving = oldest[i];
        oldest[i] = x[i];
        x[i] = leaving;
    }
    if (++state->oldest == ${PREFIX}_DELAY)
        state->oldest = 0;
}
