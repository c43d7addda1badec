/* Runs the test vectors, and returns how many outputs were wrong: 0 is a pass. It leaves the state at rest.
 * With ${PREFIX}_TEST_MAIN defined, the source is a program that does this. */
int ${prefix}_self_test(${prefix}_state *state);
