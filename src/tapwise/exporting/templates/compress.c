/* asinh, which crowds a steep curve's knots round zero. The library's own is slower. */
static inline real compress(real z)
{
    return copysign$f(log$f(fabs$f(z) + sqrt$f(1 + z * z)), z);
}
