/* Learns from the error that was measured during the last call's drive, and gives the drive for the input x.
 * `error` has as many frames as that last drive. NULL learns nothing, and suits the first call. */
int ${prefix}_control(${prefix}_state *state, const ${prefix}_sample *x, const ${prefix}_sample *error,
    ${prefix}_sample *drive, size_t frames);
