"""torchao, which transformers imports, reports GPU extensions that GeoAFT does not use."""

import logging


def hide_import_messages() -> None:
    """For GeoAFT's own commands. In a user's program, logging is the user's to set."""
    logging.getLogger("torchao").addFilter(lambda record: "Failed to load" not in str(record.msg))
    logging.getLogger("torch.utils._pytree").addFilter(
        lambda record: "Enum subclass" not in str(record.msg)
    )
