/* $name.h: $kind, exported by tapwise $version. C99; link with -lm.
 *
$facts
 *
 *     static ${prefix}_state state;
 *     ${prefix}_init(&state);
 *     ${prefix}_process(&state, input, output, samples);
 */
#ifndef TAPWISE_${PREFIX}_H
#define TAPWISE_${PREFIX}_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers in one frame of input, and of output. */
#define ${PREFIX}_INPUTS $inputs
#define ${PREFIX}_OUTPUTS $outputs
/* Frames a second, or 0 if that is not known. */
#define ${PREFIX}_RATE $rate
/* The system's own dead time in frames, which the code includes. */
#define ${PREFIX}_DELAY $delay
/* Frames by which the output lags the system's, because the model looks ahead. Report it to a plug-in's host. */
#define ${PREFIX}_LATENCY $latency
/* In each frame. */
#define ${PREFIX}_MULTIPLICATIONS $multiplications
$limits

typedef $sample ${prefix}_sample;

/* All that the model remembers. Each stream needs its own, which may be copied. */
typedef struct ${prefix}_state {
$members
} ${prefix}_state;

/* Brings the model to rest. Call it first, and again after any input that was not finite. */
void ${prefix}_init(${prefix}_state *state);

/* Continues the stream by any number of frames, whose channels are interleaved.
 * The output may overwrite the input, unless its frames are larger. */
void ${prefix}_process(${prefix}_state *state, const ${prefix}_sample *input, ${prefix}_sample *output, size_t samples);
$self_test
#ifdef __cplusplus
}
#endif

#endif
