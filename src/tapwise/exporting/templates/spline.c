/* Cubic pieces of equal width. The first and last are straight, and go on for ever. */
struct spline {
    const real (*pieces)[4]; /* the coefficients of 1, t, t^2 and t^3, for t from 0 to 1 across the piece */
    int last;                /* the last piece's index */
    real origin;             /* where s is zero, counted in pieces */
    real density;            /* pieces for each unit of s */
};

static inline real spline_at(const struct spline *curve, real s)
{
    const real x = curve->density * s, place = x + curve->origin;
    const int k = place > 0 ? (place < (real)curve->last ? (int)place : curve->last) : 0;
    const real *const c = curve->pieces[k], t = x - ((real)k - curve->origin);
    return c[0] + t * (c[1] + t * (c[2] + t * c[3]));
}
