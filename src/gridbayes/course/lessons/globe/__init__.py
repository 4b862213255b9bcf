"""Update: the globe."""
