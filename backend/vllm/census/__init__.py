"""Who holds which block, read afresh from the scheduler and its connector."""
