"""How far a fit would move in another sample."""
