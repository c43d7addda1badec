/* Normalised filtered-x as a textbook writes it, for correcting.py to race against.
   Signals have `pad` zeros in front, and taps are kept oldest first, so that no delay line is shifted. */
void filtered_x(const double *restrict x, const double *restrict d, const double *restrict path, double *restrict w,
                double *restrict filtered, double *restrict y, double *restrict e, long n, long taps, long length,
                long pad, double step) {
    double power = 0;
    for (long t = pad; t < pad + n; t++) {
        double drive = 0, reference = 0, sound = 0;
        for (long k = 0; k < taps; k++) drive += w[k] * x[t - taps + 1 + k];
        y[t] = drive;
        for (long k = 0; k < length; k++) reference += path[k] * x[t - length + 1 + k];
        filtered[t] = reference;
        for (long k = 0; k < length; k++) sound += path[k] * y[t - length + 1 + k];
        e[t - pad] = d[t - pad] - sound;
        power += reference * reference - filtered[t - taps] * filtered[t - taps];
        const double gain = step * e[t - pad] / (1e-3 + power);
        for (long k = 0; k < taps; k++) w[k] += gain * filtered[t - taps + 1 + k];
    }
}
