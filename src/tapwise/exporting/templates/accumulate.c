/* Kahan's sum: what rounding drops is carried to the next change. `volatile` saves it from -ffast-math. */
static inline void accumulate(real *sum, real *carry, real change)
{
    const real before = *sum, owed = change + *carry;
    *sum = before + owed;
    const volatile real after = *sum, added = after - before;
    *carry = owed - added;
}
