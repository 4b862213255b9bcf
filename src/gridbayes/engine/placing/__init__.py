"""Finding where a posterior lies, and laying a grid on it that is good enough."""
