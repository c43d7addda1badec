/* $name.c: $kind, exported by tapwise $version. The header says how to use it.
 *
 * The stages pass on each signal's departure from its value at rest, so that offsets cost no precision.
 */
#include "$name.h"

#include <math.h>
#include <string.h>

typedef $real real;

$definitions

$resting_input
$resting_output

void ${prefix}_init(${prefix}_state *state)
{
    memset(state, 0, sizeof *state);
}

void ${prefix}_process(${prefix}_state *state, const ${prefix}_sample *input, ${prefix}_sample *output, size_t samples)
{
    for (size_t n = 0; n < samples; n++) {
        real $signals;
        for (int i = 0; i < ${PREFIX}_INPUTS; i++)
            x0[i] = (real)*input++ - resting_input[i];
$calls
        for (int j = 0; j < ${PREFIX}_OUTPUTS; j++)
            *output++ = (${prefix}_sample)(x$last[j] + resting_output[j]);
    }
}
