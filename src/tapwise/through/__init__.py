"""Learning through a frozen plant: the filter drives it, and the error is taken behind it."""
