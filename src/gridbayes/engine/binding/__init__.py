"""A model read against its data: roles, values and checks."""
