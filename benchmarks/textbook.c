/* The filters as a textbook writes them, for speed.py to race against.
   x has taps - 1 zeros in front, and weights are kept oldest first, so that no delay line is shifted. */
#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SAME(v) (v)
#define SQUARE(v) ((v) * (v))
#define NORM(v) (__real__(v) * __real__(v) + __imag__(v) * __imag__(v))

#define LMS(name, T, R, CONJ, ABS2)                                                                    \
    void name(const T *restrict x, const T *restrict d, T *restrict e, T *restrict w, long n, long taps, \
              double step, long normalised) {                                                          \
        R power = 0;                                                                                   \
        for (long t = 0; t < n; t++) {                                                                 \
            const T *u = x + t;                                                                        \
            T y = 0;                                                                                   \
            for (long k = 0; k < taps; k++) y += w[k] * u[k];                                          \
            e[t] = d[t] - y;                                                                           \
            power += ABS2(u[taps - 1]);                                                                \
            T gain = e[t] * (normalised ? (R)step / ((R)1e-3 + power) : (R)step);                      \
            for (long k = 0; k < taps; k++) w[k] += gain * CONJ(u[k]);                                 \
            power -= ABS2(u[0]);                                                                       \
        }                                                                                              \
    }
LMS(lms_float64, double, double, SAME, SQUARE)
LMS(lms_float32, float, float, SAME, SQUARE)
LMS(lms_complex128, double complex, double, conj, NORM)
LMS(lms_complex64, float complex, float, conjf, NORM)

/* NLMS with one option each. The option is a constant in each copy, so none pays for the others. */
enum { SIGN, LOG_COSH, GNGD, LEAKAGE, SIGN_DATA, BIAS };
static inline __attribute__((always_inline)) void option(const double *restrict x, const double *restrict d,
                                                         double *restrict e, double *restrict w, long n, long taps,
                                                         double step, const int kind) {
    double power = 0, overlap = 0, bias = 0, regulariser = 1, last_error = 0, last_power = 0;
    for (long t = 0; t < n; t++) {
        const double *u = x + t + 1; /* here x has `taps` zeros in front */
        double y = bias;
        for (long k = 0; k < taps; k++) y += w[k] * u[k];
        double error = e[t] = d[t] - y;
        power += u[taps - 1] * u[taps - 1];
        if (kind == SIGN) error = copysign(1e-3, error);
        if (kind == LOG_COSH) error = 1e-3 * tanh(1e3 * error);
        if (kind == GNGD) {
            overlap += u[taps - 1] * u[taps - 2];
            regulariser -= 0.1 * step * error * last_error * overlap / SQUARE(last_power + regulariser);
            overlap -= u[0] * u[-1], last_error = error, last_power = power;
        }
        double gain = step * error / (regulariser + power);
        for (long k = 0; k < taps; k++)
            w[k] = w[k] * (kind == LEAKAGE ? 1 - 1e-5 : 1) + gain * (kind == SIGN_DATA ? copysign(1, u[k]) : u[k]);
        if (kind == BIAS) bias += gain;
        power -= u[0] * u[0];
    }
}
#define OPTION(name, kind)                                                                             \
    void name(const double *x, const double *d, double *e, double *w, long n, long taps, double step) { \
        option(x, d, e, w, n, taps, step, kind);                                                       \
    }
OPTION(nlms_sign, SIGN)
OPTION(nlms_log_cosh, LOG_COSH)
OPTION(nlms_gngd, GNGD)
OPTION(nlms_leakage, LEAKAGE)
OPTION(nlms_sign_data, SIGN_DATA)
OPTION(nlms_bias, BIAS)

static double dot(const double *restrict a, const double *restrict b, long n) {
    double sum = 0;
    for (long k = 0; k < n; k++) sum += a[k] * b[k];
    return sum;
}

void ipnlms(const double *restrict x, const double *restrict d, double *restrict e, double *restrict w, long n,
            long taps, double step) {
    double *restrict g = calloc(taps, sizeof *g);
    for (long t = 0; t < n; t++) {
        const double *u = x + t;
        double total = 1e-30, power = 1e-3 / taps;
        e[t] = d[t] - dot(w, u, taps);
        for (long k = 0; k < taps; k++) total += fabs(w[k]);
        for (long k = 0; k < taps; k++) g[k] = (0.5 / taps + 0.5 / total * fabs(w[k])) * u[k], power += g[k] * u[k];
        for (long k = 0; k < taps; k++) w[k] += step * e[t] / power * g[k];
    }
    free(g);
}

/* Affine projection of order 4, by Cholesky. x has taps + 2 zeros in front, and d has 3. */
void projection(const double *restrict x, const double *restrict d, double *restrict e, double *restrict w, long n,
                long taps, double step) {
    enum { ORDER = 4 };
    double gram[ORDER][ORDER] = {0}, l[ORDER][ORDER], a[ORDER];
    for (long t = 0; t < n; t++) {
        const double *u = x + t + ORDER - 1;
        for (int i = ORDER - 1; i > 0; i--)
            for (int j = 1; j <= i; j++) gram[i][j] = gram[i - 1][j - 1];
        for (int i = 0; i < ORDER; i++)
            gram[i][0] = dot(u - i, u, taps), a[i] = d[t + ORDER - 1 - i] - dot(w, u - i, taps);
        e[t] = a[0];
        for (int i = 0; i < ORDER; i++) {
            for (int j = 0; j <= i; j++) {
                double entry = gram[i][j] - dot(l[i], l[j], j);
                l[i][j] = j < i ? entry / l[j][j] : sqrt(entry + 1e-3);
            }
            a[i] = (a[i] - dot(l[i], a, i)) / l[i][i];
        }
        for (int i = ORDER - 1; i >= 0; i--) {
            for (int k = i + 1; k < ORDER; k++) a[i] -= l[k][i] * a[k];
            a[i] /= l[i][i];
            for (long k = 0; k < taps; k++) w[k] += step * a[i] * u[k - i];
        }
    }
}

/* One Kalman measurement: w += P h e / S, P = (P - P h h' P / S) * growth. */
static void measure(double *restrict p, double *restrict c, double *restrict w, const double *restrict h, long m,
                    double e, double noise, double growth) {
    for (long i = 0; i < m; i++) c[i] = dot(p + i * m, h, m);
    double root = 1 / sqrt(noise + dot(c, h, m));
    for (long i = 0; i < m; i++) c[i] *= root; /* so that the update is exactly symmetric */
    for (long i = 0; i < m; i++) {
        w[i] += c[i] * root * e;
        for (long j = 0; j < m; j++) p[i * m + j] = (p[i * m + j] - c[i] * c[j]) * growth;
    }
}

void rls(const double *x, const double *d, double *e, double *w, long n, long taps, double forgetting) {
    double *p = calloc(taps * taps + taps, sizeof *p);
    for (long i = 0; i < taps; i++) p[i * taps + i] = 1000;
    for (long t = 0; t < n; t++) {
        e[t] = d[t] - dot(w, x + t, taps);
        measure(p, p + taps * taps, w, x + t, taps, e[t], forgetting, 1 / forgetting);
    }
    free(p);
}

/* FIR, equation (12), FIR, with the exact gradient through `window` taps: normalised, or by Kalman's rule.
   w is (first taps, bias, a, second taps, bias); x has first + second zeros in front. */
void cascade(const double *restrict x, const double *restrict d, double *restrict e, double *restrict w, long n,
             long first, long second, long window, double step, long kalman) {
    enum { ROOM = 1024 };
    long m = first + second + 3, at = second;
    double *memory = calloc(3 * (ROOM + second) + m * m + 2 * m, sizeof *memory), noise = 1;
    double *z = memory, *by_s = z + ROOM + second, *by_a = by_s + ROOM + second;
    double *restrict h = by_a + ROOM + second, *c = h + m, *p = c + m, *w2 = w + first + 2;
    for (long i = 0; i < m; i++) p[i * m + i] = 0.1;
    for (long k = 0; k < second; k++) by_s[k] = 1;
    for (long t = 0; t < n; t++, at++) {
        if (at == ROOM + second) {
            for (double *line = z; line <= by_a; line += ROOM + second) memmove(line, line + ROOM, second * sizeof *z);
            at = second;
        }
        const double *u = x + t + second + 1;
        double s = w[first] + dot(w, u, first), a = w[first + 1];
        if (fabs(s) <= a) {
            z[at] = s, by_s[at] = 1, by_a[at] = 0;
        } else {
            double v = (fabs(s) - a) / (1 - a), th = tanh(v), sign = s < 0 ? -1 : 1;
            z[at] = sign * (a + (1 - a) * th), by_s[at] = 1 - th * th, by_a[at] = sign * (1 - th + (v - 1) * by_s[at]);
        }
        e[t] = d[t] - w[m - 1] - dot(w2, z + at - second + 1, second);
        for (long i = 0; i < first + 2; i++) h[i] = 0;
        for (long k = 0; k < window; k++) {
            double tap = w2[second - 1 - k], delta = tap * by_s[at - k];
            for (long i = 0; i < first; i++) h[i] += delta * u[i - k];
            h[first] += delta, h[first + 1] += tap * by_a[at - k];
        }
        for (long k = 0; k < second; k++) h[first + 2 + k] = z[at - second + 1 + k];
        h[m - 1] = 1;
        if (kalman) {
            noise += 0.02 * (e[t] * e[t] - noise);
            measure(p, c, w, h, m, e[t], noise + 1e-6, 1);
            for (long i = 0; i < m; i++) p[i * m + i] += step * (noise + 1e-6);
        } else {
            double gain = step * e[t] / dot(h, h, m);
            for (long i = 0; i < m; i++) w[i] += gain * h[i];
        }
        w[first + 1] = fmin(fmax(w[first + 1], 0), 0.95);
    }
    free(memory);
}

/* State space with splines in the loop, for one input and output. With v = (1, u, s, w), the rows of the matrix give
   each z, the next s, and y. p is that matrix, then the splines' coefficients. With `learn` it is the extended
   Kalman filter on p, with the sensitivities of s and w carried forward. */
void state_space(const double *restrict x, const double *restrict d, double *restrict y, double *restrict p, long n,
                 long order, long curves, long intervals, double span, long learn) {
    long width = 2 + order + curves, height = curves + order + 1, shapes = width * height;
    long m = shapes + curves * (intervals + 3);
    double *memory = calloc(width + height + (width + height + m + 2) * m, sizeof *memory), noise = 1;
    double *restrict v = memory, *restrict out = v + width, *restrict by_v = out + height;
    double *restrict by_out = by_v + width * m, *covariance = by_out + height * m, *c = covariance + m * m;
    double *before = c + m;
    for (long i = 0; i < m; i++) covariance[i * m + i] = 1e-4;
    v[0] = 1;
    for (long t = 0; t < n; t++) {
        v[1] = x[t];
        for (long i = 0; i < height; i++) {
            long used = i < curves ? 2 + order + i : width;
            double *restrict by = by_out + i * m;
            out[i] = dot(p + i * width, v, used);
            if (learn) {
                memset(by, 0, m * sizeof *by);
                for (long j = 2; j < used; j++)
                    for (long k = 0; k < m; k++) by[k] += p[i * width + j] * by_v[j * m + k];
                for (long j = 0; j < used; j++) by[i * width + j] += v[j];
            }
            if (i >= curves) continue;
            double density = intervals / (2 * span), at = fmin(fmax(out[i] * density + intervals / 2.0, 0), intervals);
            long first = fmin(at, intervals - 1), place = shapes + i * (intervals + 3) + first;
            double a = at - first, b = 1 - a;
            double basis[] = {b * b * b / 6, 2. / 3 + a * a * (a / 2 - 1), 2. / 3 + b * b * (b / 2 - 1), a * a * a / 6};
            v[2 + order + i] = dot(basis, p + place, 4);
            if (learn) {
                double slopes[] = {-b * b / 2, a * (1.5 * a - 2), b * (2 - 1.5 * b), a * a / 2};
                double slope = density * dot(slopes, p + place, 4), *restrict by_w = by_v + (2 + order + i) * m;
                for (long k = 0; k < m; k++) by_w[k] = slope * by[k];
                for (long k = 0; k < 4; k++) by_w[place + k] += basis[k];
            }
        }
        y[t] = out[height - 1];
        for (long i = 0; i < order; i++) v[2 + i] = out[curves + i];
        if (!learn) continue;
        memcpy(by_v + 2 * m, by_out + curves * m, order * m * sizeof *by_v);
        memcpy(before, p, m * sizeof *p);
        noise += 0.02 * (SQUARE(d[t] - y[t]) - noise);
        measure(covariance, c, p, by_out + (height - 1) * m, m, d[t] - y[t], noise + 1e-6, 1);
        for (long k = 0; k < m; k++) covariance[k * m + k] += 1e-8 * noise, before[k] = p[k] - before[k];
        for (long i = 0; i < order; i++) v[2 + i] += dot(before, by_v + (2 + i) * m, m);
    }
    free(memory);
}

#ifdef LIQUID
#include <liquid/liquid.h>

void liquid_nlms(const float *x, const float *d, float *e, long n, long taps, double step) {
    float *zeros = calloc(taps, sizeof *zeros), y;
    eqlms_rrrf filter = eqlms_rrrf_create(zeros, taps);
    eqlms_rrrf_set_bw(filter, step);
    for (long t = 0; t < n; t++) {
        eqlms_rrrf_push(filter, x[t]);
        eqlms_rrrf_execute(filter, &y);
        eqlms_rrrf_step(filter, d[t], y);
        e[t] = d[t] - y;
    }
    eqlms_rrrf_destroy(filter);
    free(zeros);
}
#endif

/* Independent multiply-adds in registers: the core's arithmetic peak. Returns how many were done. */
double multiply_adds(long rounds, double *result) {
    typedef double vector __attribute__((vector_size(__BIGGEST_ALIGNMENT__)));
    vector sums[12], factor = *result - (vector){0};
    for (int k = 0; k < 12; k++) sums[k] = factor + k;
    for (long t = 0; t < rounds; t++)
#pragma GCC unroll 12
        for (int k = 0; k < 12; k++) sums[k] = sums[k] * factor + factor;
    for (int k = 0; k < 12; k++)
        for (unsigned lane = 0; lane < sizeof factor / 8; lane++) *result += sums[k][lane];
    return 12.0 * rounds * (sizeof factor / 8);
}
