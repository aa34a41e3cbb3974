"""Errors whose message is written for the user: the file, the cause and the next step."""


class EmocacheError(Exception):
    """Work could not be done."""

    exit_code = 1


class InputError(EmocacheError):
    """Wrong use, or input that cannot be read."""

    exit_code = 2


class RowError(EmocacheError):
    """One row's own input is bad. The row is recorded as failed and the rest go on."""


class DamageError(EmocacheError):
    """A file of the store is missing or fails its checksum."""


class WeightsError(EmocacheError):
    """A model's weights are missing or unusable."""
