/* Adds a frame to a delay line, and returns its last `length` numbers, newest frame first.
 * The line holds everything twice, so that they are always in one piece. */
static inline const real *remember(real *line, size_t *newest, size_t length, const real *frame, size_t width)
{
    *newest = (*newest ? *newest : length) - width;
    real *const past = line + *newest;
    for (size_t i = 0; i < width; i++)
        past[i] = past[length + i] = frame[i];
    return past;
}
