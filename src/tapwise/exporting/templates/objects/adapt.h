/* Continues the stream by any number of frames, and learns to predict the target d from the input x.
 * `error` is d less the prediction, which is the cleaned signal when cancelling. It may overwrite d. */
int ${prefix}_adapt(${prefix}_state *state, const ${prefix}_sample *x, const ${prefix}_sample *d,
    ${prefix}_sample *error, size_t frames);
