/* Takes any number of samples, and returns how many symbols it wrote, or ${PREFIX}_BAD_INPUT and writes none.
 * `training` is NULL, or has a symbol for each one whose samples this call completes, with NaN where it is not known.
 * `output` is soft and `symbols` are the decisions. Each is NULL, or has room for
 * samples / ${PREFIX}_SAMPLES_PER_SYMBOL + 1 symbols. A call in which a lock is sought takes far longer than the rest. */
int ${prefix}_equalise(${prefix}_state *state, const ${prefix}_sample *received, const ${prefix}_sample *training,
    ${prefix}_sample *output, ${prefix}_sample *symbols, size_t samples);
