"""Every refusal. A message names the cause and the remedy, and is fit to show as it is."""


class Error(Exception):
    """The base of every refusal."""


class ModelError(Error):
    """The model text, or an expression, cannot be used. `line` counts from 1."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


class DataError(Error):
    """The data cannot be read, or do not suit the model."""


class FitError(Error):
    """The question has no answer, or none that can be had to the stated accuracy."""


class ImproperError(FitError):
    """The posterior has infinite mass, so it is no probability distribution."""


class AccuracyWarning(UserWarning):
    """Says why a figure that was asked for is None."""
