"""RDA as a linear network, trained with optax."""
