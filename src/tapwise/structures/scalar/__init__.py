"""Structures with one tap in many layers (Rakijas and Bershad)."""
