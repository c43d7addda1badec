"""From any source of signals to records, and from results to files.

`formats` yields named columns with their units. `source` gives each column its role, `timeline` says what a column
of times shows, and `sampling` puts the chosen columns on one even grid. `signals` and `pairs` hand them out.
"""
