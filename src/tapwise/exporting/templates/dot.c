/* Four sums side by side suit a pipeline or a vector unit, and gather less rounding error than one. */
static inline real dot(const real *a, const real *b, size_t length)
{
    const size_t fours = length - length % 4;
    real sum[4] = {0, 0, 0, 0};
    for (size_t k = 0; k < fours; k += 4) {
        sum[0] += a[k] * b[k];
        sum[1] += a[k + 1] * b[k + 1];
        sum[2] += a[k + 2] * b[k + 2];
        sum[3] += a[k + 3] * b[k + 3];
    }
    real total = (sum[0] + sum[2]) + (sum[1] + sum[3]);
    for (size_t k = fours; k < length; k++)
        total += a[k] * b[k];
    return total;
}
