"""Taking a model elsewhere: as C, as JSON that holds nothing else, or as matrices for MATLAB."""
