"""SGLang's own scheduler, tree and pools, stepped from the runner around a stand-in model."""
