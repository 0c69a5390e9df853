"""The one setting that code outside fixtures needs."""

tiny = False


def size(full, small):
    """Give ``full``, or ``small`` in a tiny run."""
    return small if tiny else full
