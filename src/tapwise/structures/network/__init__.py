"""Networks with FIR synapses and adaptive activations (Birkett and Goubran)."""
