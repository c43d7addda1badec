"""From captures of an amplifier or a loudspeaker to a predistorter for it."""
