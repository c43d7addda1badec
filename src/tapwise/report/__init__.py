"""Tables and figures, made from plain data. Rich and Matplotlib are imported when they are used."""
