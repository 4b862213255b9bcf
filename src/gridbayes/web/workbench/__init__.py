"""The workbench: a page on which a report follows the model as it is typed."""
