"""Attaching to Hugging Face models; saving; quantising."""

import logging

# transformers imports torchao, which then reports GPU extensions that GeoAFT does not use.
for _logger, _noise in (("torchao", "Failed to load"), ("torch.utils._pytree", "Enum subclass")):
    logging.getLogger(_logger).addFilter(
        lambda record, noise=_noise: noise not in record.getMessage()  # type: ignore[misc]
    )
