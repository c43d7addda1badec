/* tanh with a slope of 1 at zero and a ceiling of 1 / a. */
static inline real scaled_tanh(real s, real a)
{
    return fabs$f(a) > 0 ? tanh$f(a * s) / a : s;
}
