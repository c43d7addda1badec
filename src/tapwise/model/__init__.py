"""A frozen model as plain stages in the signals' units. Reports read this, and never a filter's live state."""
