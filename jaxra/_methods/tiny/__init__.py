"""CR-PLS for sweeps over many problems that have only a few axes each."""
