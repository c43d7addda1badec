/* 1 while this microphone, counted from 0, holds speech that is not echo, and otherwise 0. */
int ${prefix}_near_end_talking(${prefix}_state *state, int microphone);
