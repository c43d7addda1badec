/* Makes the calls that come on standard input, and writes their results and then the weights. objects.py drives it. */
#include <stdint.h>

#include "f.h"

#ifdef __ARM_ARCH_7EM__ /* no C library's start-up: qemu runs it as a Linux program */
static long transfer(long call, long file, void *data, long size)
{
    register long r0 __asm__("r0") = file, r1 __asm__("r1") = (long)data, r2 __asm__("r2") = size, r7 __asm__("r7") = call;
    __asm__ volatile("svc 0" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r7) : "memory");
    return r0;
}
#define read(file, data, size) transfer(3, file, data, size)
#define write(file, data, size) transfer(4, file, data, size)
int main(void);
void _start(void) { transfer(1, main(), 0, 0); }
#else
#include <unistd.h>
#endif

static int move(int writing, void *data, long size)
{
    for (long done = 0, more; done < size; done += more) {
        more = writing ? write(1, (char *)data + done, size - done) : read(0, (char *)data + done, size - done);
        if (more <= 0) return 0;
    }
    return 1;
}

int main(void)
{
    static f_state first, state;
    static f_sample a[1 << 16], b[1 << 16], results[1 << 16], weights[F_WEIGHTS];
    struct { int32_t learning, frames, a, b, results; } call;
    f_init(&first);
    state = first; /* which shows that a state may be moved */
    while (move(0, &call, sizeof call) && move(0, a, call.a * sizeof *a) && move(0, b, call.b * sizeof *b)) {
        int32_t answers[2] = {0, 0};
        f_set_learning(&state, call.learning);
#if defined F_MOST_FRAMES
        answers[0] = f_control(&state, a, call.b ? b : NULL, results, call.frames);
#elif defined F_SAMPLES_PER_SYMBOL
        answers[0] = f_equalise(&state, a, call.b ? b : NULL, results, NULL, call.frames);
        answers[1] = f_locked(&state);
#elif defined F_RATE
        answers[0] = f_adapt(&state, a, b, results, call.frames);
        answers[1] = f_near_end_talking(&state, 0);
#else
        answers[0] = call.b ? f_adapt(&state, a, b, results, call.frames) : f_filter(&state, a, results, call.frames);
#endif
        move(1, answers, sizeof answers);
        move(1, results, call.results * sizeof *results);
    }
    f_read_weights(&state, weights);
    move(1, weights, sizeof weights);
    return f_state_size() != sizeof state;
}
