"""The course in a browser: from a local server, or as a static site."""
