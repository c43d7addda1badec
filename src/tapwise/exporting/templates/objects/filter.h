/* Continues the stream without a target, and gives the prediction. */
int ${prefix}_filter(${prefix}_state *state, const ${prefix}_sample *x, ${prefix}_sample *output, size_t frames);
