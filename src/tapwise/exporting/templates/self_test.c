/* The stimulus repeats until it has passed the delay and every tap. The frames after that are checked. */
$vectors

int ${prefix}_self_test(${prefix}_state *state)
{
    const long frames = $frames, unchecked = $unchecked;
    int wrong = 0;

    ${prefix}_init(state);
    for (long n = 0; n < unchecked + frames; n++) {
        ${prefix}_sample y[${PREFIX}_OUTPUTS];
        ${prefix}_process(state, &stimulus[n % frames * ${PREFIX}_INPUTS], y, 1);
        if (n >= unchecked)
            for (int j = 0; j < ${PREFIX}_OUTPUTS; j++)
                wrong += !(fabs$f(y[j] - expected[(n - unchecked) * ${PREFIX}_OUTPUTS + j]) <= tolerance[j]);
    }
    ${prefix}_init(state);
    return wrong;
}

#ifdef ${PREFIX}_TEST_MAIN
#include <stdio.h>

int main(void)
{
    static ${prefix}_state state;
    const int wrong = ${prefix}_self_test(&state);
    printf("$prefix: %s, with %d outputs wrong\n", wrong ? "FAILED" : "passed", wrong);
    return wrong != 0;
}
#endif
