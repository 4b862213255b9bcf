"""Results as HTML: one file to hand over, and displays for notebooks."""
