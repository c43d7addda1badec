"""Users' text stays text."""


def printable(text: str) -> str:
    """One line that cannot steer a terminal, whatever a file or its columns are called."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
