"""Many fits at once, in bounded memory."""
