"""RDA as a network, trained with optax."""
