"""SGLang's own checks of its pools, its tree and its queues, as further oracles."""
