"""Every computed figure, table and number of Liu (2011)."""
