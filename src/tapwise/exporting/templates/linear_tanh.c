/* Straight as far as a, and then bending towards 1 as tanh does. */
static inline real linear_tanh(real s, real a)
{
    const real beyond = fabs$f(s) - a;
    if (beyond <= 0)
        return s;
    return copysign$f(a < 1 ? a + (1 - a) * tanh$f(beyond / (1 - a)) : 1, s);
}
