static inline real amplitude(const real s[2])
{
    return sqrt$f(s[0] * s[0] + s[1] * s[1]);
}
