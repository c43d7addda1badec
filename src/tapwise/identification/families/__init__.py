"""The kinds of model that `identify` searches. `base` has the interface that each offers."""
