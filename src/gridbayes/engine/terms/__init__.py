"""The log posterior of a block, reduced as far as algebra allows and ready to evaluate."""
