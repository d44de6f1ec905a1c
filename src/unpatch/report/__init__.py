"""HTML pages, figures and tables, from plain result records."""
