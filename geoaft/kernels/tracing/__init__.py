"""From a formula in torch to a graph of scalar operations, which both kinds of kernel compile."""
