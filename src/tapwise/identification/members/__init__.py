"""The kinds of model that may join a committee, and the order in which their sizes are tried."""
