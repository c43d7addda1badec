/* 1 while the eye is open, and otherwise 0. */
int ${prefix}_locked(${prefix}_state *state);
