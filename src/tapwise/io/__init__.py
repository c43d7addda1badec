"""Signal files: tables, workbooks, audio, radio captures and arrays."""
