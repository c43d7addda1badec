/* $name.h: a filter that goes on learning, exported by tapwise $version. Link with $name.o and -lm.
 *
$facts
 */
#ifndef TAPWISE_${PREFIX}_H
#define TAPWISE_${PREFIX}_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

$constants

/* What the functions return. A call that fails fills its results with zeros. */
#define ${PREFIX}_OK 0
/* The error ran away. The weights are finite, but of no use: call ${prefix}_init. */
#define ${PREFIX}_DIVERGED (-1)
/* A sample is not finite, or is too large to square, or there are too many. The state is unchanged. */
#define ${PREFIX}_BAD_INPUT (-2)

typedef $real ${prefix}_sample;

/* All that the filter knows. Each stream needs its own. It holds no pointers, so it may be copied, or stored and
 * read back by this same object. It is fastest at an address that is a multiple of $alignment. */
typedef struct ${prefix}_state {
    double memory[$words];
} ${prefix}_state;

/* sizeof(${prefix}_state), for callers in other languages. */
size_t ${prefix}_state_size(void);

/* Sets the state that the filter had when it was exported. Call it first. */
void ${prefix}_init(${prefix}_state *state);

$functions

/* 0 pauses learning, and 1 resumes it. The filter goes on giving results. */
int ${prefix}_set_learning(${prefix}_state *state, int learning);

/* Writes ${PREFIX}_WEIGHTS numbers: $weights. */
int ${prefix}_read_weights(${prefix}_state *state, ${prefix}_sample *weights);

#ifdef __cplusplus
}
#endif

#endif
