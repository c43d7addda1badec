/* A sigmoid, and the share a of a rounded |s|. */
static inline real bend(real s, real a)
{
    const real root = sqrt$f(1 + s * s);
    return (1 - a) * s / root + a * (root - 1);
}
