"""The parts of an `Analysis`: its labelled fields, and what each field of work reads from it."""
