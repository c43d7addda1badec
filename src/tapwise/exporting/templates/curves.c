/* Stage $n: $summary. */
static void stage$n(const real *x, real *y)
{
$body
}
