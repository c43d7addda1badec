/* Polynomial pieces of any width. The first and last are straight, and go on for ever. */
struct table {
    const real *edges;        /* between the pieces, rising */
    const real (*pieces)[10]; /* centre, scale, and the coefficients of 1 to t^7 for t = scale (s - centre) */
    int last;                 /* the last piece's index */
};

static real table_at(const struct table *curve, real s)
{
    int low = 0, high = curve->last;
    while (low < high) {
        const int middle = (low + high) / 2;
        if (s < curve->edges[middle])
            high = middle;
        else
            low = middle + 1;
    }
    const real *const piece = curve->pieces[low], t = piece[1] * (s - piece[0]);
    real value = piece[9];
    for (int k = 8; k >= 2; k--)
        value = value * t + piece[k];
    return value;
}
